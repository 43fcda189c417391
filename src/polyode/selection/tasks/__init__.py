"""The steps that `advance` takes, each from one state of the fit to the next."""
