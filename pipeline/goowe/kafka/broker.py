"""A real Kafka for a program's own tests, beside the client that talks to it."""

from goowe.sandbox.broker import LocalBroker, LocalCluster

__all__ = ["LocalBroker", "LocalCluster"]
