"""Talking to Kafka, without Faust."""
