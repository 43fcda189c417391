# @package _global_
defaults:
  - override /objective: segments
  - override /scheduler: none

optimizer:
  _target_: torch.optim.LBFGS
  lr: 1.0
  max_iter: 20
  history_size: 100
  line_search_fn: strong_wolfe
  tolerance_grad: 0.0
  tolerance_change: 0.0
