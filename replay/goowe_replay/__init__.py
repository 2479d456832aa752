"""Streams to replay: files and generators, as Arrow batches."""
