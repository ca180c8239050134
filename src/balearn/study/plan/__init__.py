"""From settings to jobs, each named by what it computes. Never imports torch."""
