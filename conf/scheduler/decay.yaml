_target_: polyode.lightning.level_then_decay
decay: ${oc.select:optimizer.decay,0.001}
