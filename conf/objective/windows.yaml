name: windows
