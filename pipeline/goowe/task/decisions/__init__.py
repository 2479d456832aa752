"""From scores to alerts: see docs/decisions.md."""
