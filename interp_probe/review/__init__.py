"""Reviewing labels: which rows to read, the files that hold the answers, and what they show."""
