name: dopri5
