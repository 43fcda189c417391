"""Differential equations from measured time series."""
