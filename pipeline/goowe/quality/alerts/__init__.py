"""Alerts: what the fields, scores, labels and feeds are usually like, and when they are not."""
