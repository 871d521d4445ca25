"""Running a plan of jobs, alone and in groups, as real processes on one device."""
