"""The HTTP API and the workbench. They need the `serve` extra."""
