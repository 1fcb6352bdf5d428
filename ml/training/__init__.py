"""One site's training in PyTorch, on whatever hardware it has."""
