# @package _global_
defaults:
  - /model_keys
  - override /optimizer: adam

model:
  _target_: polyode.lightning.MLP
  name: mlp
