"""Test-then-train with no Kafka, and comparisons of learners."""
