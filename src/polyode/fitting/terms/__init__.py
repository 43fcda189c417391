"""The choice among models: their scores, and the search for the best."""
