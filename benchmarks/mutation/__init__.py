"""How many wrong folders, propagators and assert inserters a short check catches."""
