"""A learner with its features and classes, and its file."""
