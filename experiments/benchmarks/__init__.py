"""Benchmarks that drive other programs."""
