"""What is under test: ours, PyTorch's and a user's."""
