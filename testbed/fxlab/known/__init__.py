"""Known PyTorch findings: for each, a reproducer and a signature."""
