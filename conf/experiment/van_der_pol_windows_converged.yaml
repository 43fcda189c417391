# @package _global_
defaults:
  - van_der_pol_windows
  - _self_

objective: {count: 300, length: 20}
optimizer: {lr: 0.02, decay: 0.01, batch_size: null}
trainer: {max_epochs: 1000}
