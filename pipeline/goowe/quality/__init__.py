"""How good the served predictions were: measures, baselines and drift."""
