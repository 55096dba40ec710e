"""A study on disk: its jobs and their keys, what each job does, its artifacts, its results and its history."""
