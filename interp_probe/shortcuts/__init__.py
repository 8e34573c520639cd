"""Cues that go with the label: finding them, judging them, and editing them out."""
