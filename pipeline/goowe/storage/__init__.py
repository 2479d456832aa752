"""All of the stored format: the envelope, saved arrays and migrations."""
