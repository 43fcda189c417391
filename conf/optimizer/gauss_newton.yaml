defaults:
  - /optimizer_keys

_target_: polyode.lightning.GaussNewton
name: gauss_newton
