"""Making one program from another. `table.py` lists the mutations."""
