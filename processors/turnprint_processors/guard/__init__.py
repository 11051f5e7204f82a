"""Scoring texts for attacks and harm, and routing tasks. Importing this package loads no model."""
