"""The search for states that were not measured."""
