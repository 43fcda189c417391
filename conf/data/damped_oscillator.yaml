# From Fronk and Petzold, arXiv 2208.05072.
equations:
  - x' = -0.1*x**3 - 2*y**3
  - y' = 2*x**3 - 0.1*y**3
starts: [[1, 1]]
t_end: 25
points: 100
