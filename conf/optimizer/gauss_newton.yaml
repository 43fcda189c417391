name: gauss_newton
