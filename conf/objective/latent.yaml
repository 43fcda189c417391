name: latent
