"""Generated TOSA graphs, written by Arm's serialiser and judged by Arm's reference model."""
