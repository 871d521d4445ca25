"""Scoring whole tables.

A run's rows may lie anywhere, so a table is read twice. `index` reduces each row to a few integers, `plan`
groups them into runs, and `answers` predicts for each batch of the second reading from its slice of the plan.
"""
