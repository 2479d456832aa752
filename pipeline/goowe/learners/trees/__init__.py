"""Hoeffding trees as flat arrays."""
