"""Copying the inputs into topics that are partitioned alike."""
