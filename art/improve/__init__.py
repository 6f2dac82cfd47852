"""Improving a task library: checking, correcting, importing, learning and tuning."""
