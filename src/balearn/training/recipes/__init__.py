"""Recipes: how a round trains a network. A file for each."""
