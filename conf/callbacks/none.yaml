progress: false
every_seconds: null
