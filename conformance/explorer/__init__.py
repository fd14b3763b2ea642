"""The explorer: its verdicts on machines and on choreographies, against unreduced searches."""
