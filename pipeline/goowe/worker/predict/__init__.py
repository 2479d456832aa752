"""POST /predict: answers from the live model, between its steps."""
