# From Fronk and Petzold, arXiv 2208.05072. No ODE: the values of a function.
function: 3*x**4 + 16*x**3 + 5*x**2
interval: [-5.3, 2.2]
points: 20
