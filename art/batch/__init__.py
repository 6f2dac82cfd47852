"""Many rows through one strategy: read, run, remember and write."""
