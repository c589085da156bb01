"""The IRs: each is a way to make a graph of a module."""
