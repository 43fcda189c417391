"""A table in a file, as `Trajectories`."""
