"""The HTTP client and protocol adapters for self-hosted and OpenAI-compatible servers."""
