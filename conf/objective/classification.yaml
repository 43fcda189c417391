# @package _global_
objective:
  _target_: polyode.experiments.moons.Classification
  name: classification
prune: false
