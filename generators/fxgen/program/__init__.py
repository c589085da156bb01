"""A program as data, and what can be made of it: source, a module, an FX graph and calls."""
