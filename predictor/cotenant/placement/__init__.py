"""Choosing a GPU for a job by what happens there until every job has ended."""
