"""Trunks: the part of a network that turns an image into features."""
