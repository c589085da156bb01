"""Released passes with one guard deleted. Don't read `set_aside.jsonl` if you work on the search."""
