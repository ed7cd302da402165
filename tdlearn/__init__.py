"""See inside PyTorch tensors: the package behind the tdlearn course."""
