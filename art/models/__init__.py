"""Model adapters: hosted providers, self-hosted servers and the embedded engine."""
