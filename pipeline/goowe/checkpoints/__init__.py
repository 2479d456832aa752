"""Snapshots, the journal and recovery from them. No Faust."""
