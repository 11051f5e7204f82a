"""The Turnprint SDK."""
