"""Adaptive integration in NumPy, to simulate a model without torch."""
