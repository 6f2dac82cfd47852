"""Readers for CSV files and workbooks."""
