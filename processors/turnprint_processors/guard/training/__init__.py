"""Trains the built-in model: `turnprint guard train`."""
