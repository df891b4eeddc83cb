"""Compares `ids` with Suricata: which rules alert on which flows, and the CPU time that takes."""
