name: rk4
