progress: true
