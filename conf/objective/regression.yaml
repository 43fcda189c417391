name: regression
