"""Recipes, convergence and sampled prediction."""
