# @package _global_
defaults:
  - override /objective: segments

optimizer:
  name: adam
