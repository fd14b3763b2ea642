"""The explorer, whose verdicts on choreographies are held to an unreduced search."""
