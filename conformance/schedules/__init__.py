"""Kernel schedules. A case has a schedule, as its JSON holds it."""
