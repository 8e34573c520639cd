"""The public Python API: the commands, what they return, models, and saved probes."""
