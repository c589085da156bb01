"""ExecuTorch, with a file for each backend that calls its passes in a way of its own."""
