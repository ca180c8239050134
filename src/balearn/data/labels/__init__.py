"""Reading tables of labels."""
