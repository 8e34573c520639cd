"""What `prune` and `diagnose` share: gather evidence on latents, decide, then evaluate."""
