# @package _global_
defaults:
  - override /data: moons
  - override /objective: classification
  - override /optimizer: adamw
  - override /solver: torchdyn
  - override /model: mlp

model: {hidden: [64, 64], activation: relu, weights: xavier_normal}
solver: {tolerance: 1.0e-5, gradients: adjoint}
optimizer: {lr: 1.0e-3, decay: 1, betas: [0.9, 0.999], clip: 1, batch_size: 64}
trainer: {max_epochs: 15}
