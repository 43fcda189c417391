# @package _global_
defaults:
  - override /data: damped_oscillator
  - override /objective: segments
  - override /solver: fehlberg

model: {degree: 3, init: normal, weights: normal}
trainer: {max_epochs: 5000}
figures: {until: 70, fields: [data, 0.5, 1000]}
