"""A worker's web pages: Prometheus metrics, probes and the dashboard."""
