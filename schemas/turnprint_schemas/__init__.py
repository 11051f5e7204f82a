"""What the other packages agree on: events, findings, incident kinds, settings and the store's tables."""
