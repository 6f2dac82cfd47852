"""Evaluation of strategies on labelled rows."""
