"""The terms of definitions.toml that have SQL: their validation, and their comparison with a query."""
