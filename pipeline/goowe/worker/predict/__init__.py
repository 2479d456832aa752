"""POST /predict: answers from the live model, on its own thread."""
