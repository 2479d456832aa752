"""Why goowe-plus said what it did of a row. Importing a module here compiles it."""
