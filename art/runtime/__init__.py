"""Answering one question. Start reading at `pipeline.py`."""
