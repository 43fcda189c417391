# @package _global_
defaults:
  - override /data: trigonometric
  - override /objective: segments
  - override /solver: fehlberg

model: {degree: 4, init: normal, weights: normal}
trainer: {max_epochs: 5000}
figures: {until: 80, fields: [data, wide], field_error: true}
