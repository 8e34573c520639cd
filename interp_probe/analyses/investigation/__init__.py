"""The parts of `investigate`: what is studied, who may see which rows, leads, and their tests."""
