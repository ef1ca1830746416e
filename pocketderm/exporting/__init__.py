"""Converting a model, checking the result in its own runtime, and describing it."""
