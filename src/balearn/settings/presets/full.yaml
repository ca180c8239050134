# The whole study of the thesis, which is what every default says.
recipe: thesis
