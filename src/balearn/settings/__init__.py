"""The schema, the presets and the tables of names. Never imports torch."""
