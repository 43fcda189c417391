"""What the user knows beforehand, and the candidate models that it leaves."""
