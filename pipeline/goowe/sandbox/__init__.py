"""A real broker and registry on loopback: their downloads and their processes."""
