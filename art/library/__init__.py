"""The task library: files of demonstrations."""
