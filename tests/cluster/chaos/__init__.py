"""Seeded chaos: jobs and faults of every kind at once, judged by a checker of its own."""
