"""Passes that were written after the search was tuned. docs/power.md says what they measure."""
