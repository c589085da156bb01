"""Realistic graph passes with one bug each, and their correct twins: what the power benchmark has to tell apart."""
