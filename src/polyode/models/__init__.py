"""The state-space model, how the user's knowledge makes one, and its simulation. Nothing here needs torch."""
