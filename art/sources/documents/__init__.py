"""Text extraction from documents, and search over their passages."""
