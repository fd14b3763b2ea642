"""Language models and encoders, converted from small random checkpoints."""
