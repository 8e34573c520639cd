"""One module a command. Each `run` takes its settings and a folder, and returns a typed result."""
