"""Trace tools, benchmarks and experiments."""
