"""SQL over files and database servers."""
