# @package _global_
defaults:
  - override /data: lotka_volterra
  - override /objective: segments
  - override /solver: fehlberg

model: {degree: 2, init: normal, weights: normal}
trainer: {max_epochs: 5000}
figures: {until: 40, fields: [data, wide]}
