"""Converts demonstrations to stored programs, which answer a question without the model."""
