defaults:
  - /logger_keys

_target_: pytorch_lightning.loggers.CSVLogger
name: curves
