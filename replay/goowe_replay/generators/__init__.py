"""Synthetic streams: vectorised, seeded, and the same whatever the size of the consumer's batches."""
