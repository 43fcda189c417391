name: segments
