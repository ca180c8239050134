"""The `balearn` command, and what the Snakefile calls."""
