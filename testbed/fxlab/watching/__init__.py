"""`pytest --fxlab-watch`: recording the graphs that a pass is given in its own tests, and checking it on them."""
