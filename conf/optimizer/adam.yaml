# @package _global_
defaults:
  - /optimizer_keys
  - override /objective: segments

optimizer:
  _target_: torch.optim.Adam
  name: adam
