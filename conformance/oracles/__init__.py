"""What the docs say, slowly and plainly. Nothing here imports from `tessera`."""
