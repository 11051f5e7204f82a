"""The HTTP service that takes events, recordings and OTLP, and answers once its sink holds them."""
