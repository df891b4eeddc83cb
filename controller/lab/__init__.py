"""Runs experiments that are declared in YAML; see docs/experiments.md."""
