"""Measurements as `Trajectories`: from arrays, DataFrames and simulated systems."""
