"""Labelled text: the benchmark, users' files, and the ways to split them."""
