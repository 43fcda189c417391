# @package _global_
# Shorter windows that cover all the data, in one batch, for longer.
defaults:
  - van_der_pol_windows
  - _self_

model: {weights: xavier_normal}
objective: {count: null, length: 15}
optimizer: {lr: 0.02, decay: 0.01, batch_size: null}
trainer: {max_epochs: 1500}
