"""A file for each method. `base` has the class that they derive from, and `registry` their names in the config."""
