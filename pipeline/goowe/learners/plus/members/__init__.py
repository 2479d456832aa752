"""The members of goowe-plus, one kind a file."""
