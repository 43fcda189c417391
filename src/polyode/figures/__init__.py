"""Functions from results to matplotlib figures."""
