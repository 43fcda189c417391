# Lotka and Volterra's predator and prey, with a little noise.
equations:
  - prey' = 1.5*prey - prey*predator
  - predator' = -3*predator + prey*predator
starts: [[1, 1]]
t_end: 10
points: 200
noise: 0.02
