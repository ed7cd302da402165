"""Facts about tensors, worked out once from real operations. Nothing here draws."""
