"""The embedded llama.cpp engine: its weights, its process and its KV cache."""
