"""Numerical methods that know nothing of models or models: integration, least squares and subset selection."""
