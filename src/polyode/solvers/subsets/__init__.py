"""The choice of a few columns of a linear least-squares problem."""
