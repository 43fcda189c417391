# @package _global_
defaults:
  - override /data: van_der_pol
  - override /objective: segments
  - override /solver: fehlberg

model: {degree: 3, init: normal, weights: normal}
trainer: {max_epochs: 5000}
figures: {until: 80, fields: [data, wide], start: [4, 4]}
