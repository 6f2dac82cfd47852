"""The `art` command: argument parsing, one function for each subcommand, and console output."""
