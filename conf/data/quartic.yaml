# @package _global_
# From Fronk and Petzold, arXiv 2208.05072. No ODE: the values of a function.
data:
  _target_: polyode.experiments.function.values
  function: 3*x**4 + 16*x**3 + 5*x**2
  interval: [-5.3, 2.2]
  points: 20
report:
  _target_: polyode.experiments.function_report.FunctionReport
