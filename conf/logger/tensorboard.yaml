defaults:
  - /logger_keys

_target_: pytorch_lightning.loggers.TensorBoardLogger
name: tensorboard
