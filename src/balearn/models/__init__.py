"""Trunks and posteriors."""
