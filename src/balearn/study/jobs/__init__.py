"""Doing one job: a search, a cell, a trunk's features or a timing."""
