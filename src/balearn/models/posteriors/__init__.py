"""Posteriors: what a model believes after seeing the labels. A file for each."""
