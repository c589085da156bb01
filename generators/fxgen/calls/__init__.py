"""Calls that no rule vouches for: their parameters, values for those, and what they give when they run."""
