# Mass action: a + b -> c at 1.2, c -> a + b at 0.3, 2 a -> b at 0.4, and c decays at 0.5.
equations:
  - a' = -1.2*a*b + 0.3*c - 0.8*a**2
  - b' = -1.2*a*b + 0.3*c + 0.4*a**2
  - c' = 1.2*a*b - 0.8*c
starts: [[2, 1, 0], [0.5, 2, 1], [1.5, 0.2, 2]]
t_end: 5
points: 60
