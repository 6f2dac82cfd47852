"""A user's project: its settings, trust and run log."""
