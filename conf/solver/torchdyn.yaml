# @package _global_
defaults:
  - /solver_keys
  - override /optimizer: adam

solver:
  _target_: polyode.lightning.Torchdyn
  name: torchdyn
