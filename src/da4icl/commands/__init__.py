"""A module for each command, and for the Python functions `load` and `predict`."""
