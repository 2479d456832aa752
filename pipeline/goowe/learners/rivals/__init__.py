"""The ensembles that the papers compare GOOWE with."""
