# @package _global_
defaults:
  - /optimizer_keys
  - override /objective: segments

optimizer:
  _target_: torch.optim.AdamW
  name: adamw
  weight_decay: 0.01
