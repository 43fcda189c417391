defaults:
  - /objective_keys

_target_: polyode.lightning.WindowLoss
name: windows
