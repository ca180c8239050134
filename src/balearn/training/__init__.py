"""Recipes, convergence, augmentation and metrics."""
