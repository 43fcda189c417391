"""Objectives, Gauss-Newton, noise estimates and the search for terms."""
