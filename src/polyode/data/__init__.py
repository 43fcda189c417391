"""Measurements: tables, arrays and simulated systems, as `Trajectories`."""
