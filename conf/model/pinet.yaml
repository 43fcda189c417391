defaults:
  - /model_keys

_target_: polyode.lightning.PiNet
name: pinet
