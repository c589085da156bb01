"""What the command line adds to a search: a shared budget, workers, sandboxes and clusters."""
