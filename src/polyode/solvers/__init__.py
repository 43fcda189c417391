"""Numerical methods that know nothing of data or models: integration, least squares and subset selection."""
