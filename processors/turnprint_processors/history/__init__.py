"""Detectors for what happens to a conversation's history. They do no I/O."""
