equations:
  _target_: polyode.lightning.EquationLogger
  every_seconds: ${callbacks.every_seconds}
forecast:
  _target_: polyode.lightning.ExtrapolationPlot
  every_seconds: ${callbacks.every_seconds}
