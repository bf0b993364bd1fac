"""Changes to a model's inputs and outputs, made only on request."""
