"""Cells to the learner's input."""
