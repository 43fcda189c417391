_target_: pytorch_lightning.Trainer
accelerator: gpu
