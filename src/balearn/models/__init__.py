"""Networks, trunks and posteriors."""
