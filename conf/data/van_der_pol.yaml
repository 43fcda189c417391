# From Fronk and Petzold, arXiv 2208.05072.
equations:
  - x' = y
  - y' = 5*y - 5*x**2*y - x
starts: [[2, 0]]
t_end: 25
points: 200
