"""The parts of the local services: their downloads, their processes, and the registry."""
