# @package _global_
# Two interleaved half moons, to classify.
data:
  _target_: polyode.experiments.moons.draw
  points: 1000
  sigma: 0.1
report:
  _target_: polyode.experiments.moons_report.MoonsReport
