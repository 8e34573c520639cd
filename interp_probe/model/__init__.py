"""Models, SAEs and the store of what they computed. Takes texts; knows no task."""
