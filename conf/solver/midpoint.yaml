name: midpoint
