"""Errors, seeds, plug-ins, atomic files, locks and hardware. Never imports torch."""
