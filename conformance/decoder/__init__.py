"""The decoder of int_synth/1. A case has a parameter set, and a latent or its payload."""
