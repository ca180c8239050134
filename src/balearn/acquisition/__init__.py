"""Scores and batch selectors, as functions of tensors."""
