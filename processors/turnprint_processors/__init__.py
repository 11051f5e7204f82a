"""Detectors, the guard, the store and the two runners."""
