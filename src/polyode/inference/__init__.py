"""The fit of one model by multiple shooting: its parameters, its latent states and its noise."""
