"""Online classification of drifting streams, on Kafka."""
