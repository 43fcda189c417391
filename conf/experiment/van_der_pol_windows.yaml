# @package _global_
# The tutorial's settings. They stop far short of convergence: see van_der_pol_windows_converged.
defaults:
  - override /data: van_der_pol_noisy
  - override /objective: windows
  - override /optimizer: adamw
  - override /solver: euler
  - override /model: mlp

model: {hidden: [20, 20], activation: relu, weights: xavier_uniform}
objective: {count: 10, length: 50}
solver: {substeps: 1}
optimizer: {lr: 5.0e-4, decay: 1, betas: [0.9, 0.999], clip: 1, batch_size: 1}
trainer: {max_epochs: 15}
figures: {until: 30, fields: [data]}
