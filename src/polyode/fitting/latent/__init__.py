"""The fit of one model: its latent states, its parameters and its noise."""
