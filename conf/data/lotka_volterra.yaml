# From Fronk and Petzold, arXiv 2208.05072.
equations:
  - x' = alpha*x - beta*x*y
  - y' = -gamma*y + delta*x*y
constants: {alpha: 1.5, beta: 1, gamma: 3, delta: 1}
starts: [[1, 1]]
t_end: 10
points: 200
