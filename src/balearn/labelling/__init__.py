"""Choosing which of a user's images to label, and predicting the rest."""
