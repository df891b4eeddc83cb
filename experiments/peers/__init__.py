"""Flowshift against its peers, on the same packets and one core; see docs/figures.md."""
