"""Datasets: finding, checking, preparing and splitting them."""
