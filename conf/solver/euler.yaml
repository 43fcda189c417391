defaults:
  - /solver_keys

_target_: polyode.lightning.RungeKutta
name: euler
