"""A study: its plan, its jobs, its folder and its status."""
