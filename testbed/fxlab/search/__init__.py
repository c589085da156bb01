"""Choosing programs, and the loop that judges them and learns from each verdict."""
