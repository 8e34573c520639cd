"""The audit's checks. Each registers itself with `registry.check`."""
