"""How often the value oracle calls a wrong graph equal."""
