"""Making one program from another, or from a module: variation, reduction and import."""
