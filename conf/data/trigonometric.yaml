# From Fronk and Petzold, arXiv 2208.05072. No polynomial is this field.
equations:
  - x' = cos(y)
  - y' = -sin(x)
starts: [[0.5, 1]]
t_end: 40
points: 200
