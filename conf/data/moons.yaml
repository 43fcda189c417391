# Two interleaved half moons, to classify.
moons: true
points: 1000
sigma: 0.1
