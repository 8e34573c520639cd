"""One module a command. Each takes its settings and a folder, and returns results for a record."""
