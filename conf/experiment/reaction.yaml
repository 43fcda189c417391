# @package _global_
defaults:
  - override /data: reaction
  - override /objective: segments
  - override /solver: fehlberg

model: {degree: 2, init: normal, weights: normal}
trainer: {max_epochs: 5000}
figures: {until: 10}
