"""The `polyode` command: the only code that knows Hydra."""
