# From Sandro Cavallari's tutorial "Neural ODEs": μ = 1, stepped by Euler's rule on the samples' grid.
equations:
  - x' = y
  - y' = mu*y - mu*x**2*y - x
constants: {mu: 1}
starts: [[1, 0], [-2, -3], [-2, 3]]
t_end: 15
points: 500
sigma: 0.05
method: euler
