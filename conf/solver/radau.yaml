name: radau
