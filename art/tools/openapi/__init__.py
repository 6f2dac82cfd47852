"""The operations of an HTTP API as tools, from its OpenAPI 3 document."""
