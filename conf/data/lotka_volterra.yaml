# From Fronk and Petzold, arXiv 2208.05072.
equations:
  - x' = 1.5*x - x*y
  - y' = -3*y + x*y
starts: [[1, 1]]
t_end: 10
points: 200
