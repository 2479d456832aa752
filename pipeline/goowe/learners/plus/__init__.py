"""goowe-plus: what its members share, and how their scores are combined."""
