"""Language models and text encoders, from their checkpoints."""
