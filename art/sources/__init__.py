"""The user's data: SQL databases and tabular files, documents, and web search."""
