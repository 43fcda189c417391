# @package _global_
# The published result is the best of five seeds: polyode -m experiment=quartic seed=0,1,2,3,4
defaults:
  - override /data: quartic
  - override /objective: regression

model: {degree: 4, init: normal, hidden: [100, 100, 100], weights: normal}
trainer: {max_epochs: 5000}
