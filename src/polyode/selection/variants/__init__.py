"""The outer search: other kinds of model for the same data, each fitted in full and weighed by the same evidence."""
