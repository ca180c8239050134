"""The `balearn` command: arguments and printing."""
