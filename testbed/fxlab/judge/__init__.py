"""Judging one program: capture it, apply the subject, and ask the oracles."""
