"""Experiments that are not time series. They plug into the core, which does not know them."""
