"""What latents respond to, how well that is known, and whether a task should rely on them."""
