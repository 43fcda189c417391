# @package _global_
defaults:
  - override /objective: segments

optimizer:
  name: adamw
  weight_decay: 0.01
