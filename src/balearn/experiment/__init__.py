"""The jobs of a study: search, the acquisition loop and timing."""
