defaults:
  - /objective_keys

_target_: polyode.lightning.SegmentLoss
name: segments
