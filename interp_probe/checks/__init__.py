"""The audit's checks. Each takes an `Audit`, and returns findings or raises `Skip`."""
