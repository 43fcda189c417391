name: dop853
