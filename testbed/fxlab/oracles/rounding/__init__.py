"""Telling rounding from a defect. Only eager earns an allowance, and it earns it element by element."""
