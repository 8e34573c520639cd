"""One client (cache, concurrency, budget, failures) over thin providers. Knows no latent."""
