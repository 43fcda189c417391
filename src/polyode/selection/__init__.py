"""The comparison of models: their scores, the search for the best, and what is in doubt."""
