"""Held-out errors of jobs on several GPUs, beside Pollux's formula."""
