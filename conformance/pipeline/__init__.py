"""Pipeline schedules. A case has the CSV of a schedule, and the costs of its actions."""
