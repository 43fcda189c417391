"""Files in and out: tables, saved models, exports and the report."""
