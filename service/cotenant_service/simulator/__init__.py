"""Replaying a trace of jobs on a cluster, under each of several placement policies."""
