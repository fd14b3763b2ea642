"""Searches of every state: of the machine of tessera.h, and of a choreography."""
