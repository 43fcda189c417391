"""Right-hand sides: the π-net, the MLP, and the polynomial that a π-net expands to."""
