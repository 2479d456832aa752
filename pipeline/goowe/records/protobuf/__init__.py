"""Protobuf. Google's library parses the records, and only a Protobuf record makes us import it."""
