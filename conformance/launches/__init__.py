"""Real tt-metal kernels, checked with each of their synchronising calls deleted in turn."""
