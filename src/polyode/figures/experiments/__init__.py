"""The figures of the published experiments, and of sweeps."""
