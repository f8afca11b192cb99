"""The public functions: check the input, call the model, wrap the result."""
