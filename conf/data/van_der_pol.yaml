# From Fronk and Petzold, arXiv 2208.05072.
equations:
  - x' = y
  - y' = mu*y - mu*x**2*y - x
constants: {mu: 5}
starts: [[2, 0]]
t_end: 25
points: 200
