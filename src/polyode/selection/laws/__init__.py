"""The search for laws on the linear problem about a fitted point, which needs no integration."""
