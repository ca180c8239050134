"""What is said of annotations that are not one label for a whole image."""

BOXES = "boxes or other regions, and balearn takes one label for a whole image"
ONE_LABEL = "an image takes one label"
