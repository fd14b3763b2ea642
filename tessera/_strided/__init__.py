"""What tessera.strided stands on."""
