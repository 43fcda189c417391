defaults:
  - /objective_keys

_target_: polyode.inference.method.Method
name: latent
