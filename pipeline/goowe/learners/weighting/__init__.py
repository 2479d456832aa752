"""GOOWE's least-squares weights, and the log of them."""
