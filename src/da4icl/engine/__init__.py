"""The only code that runs the frozen model. Importing it loads neither torch nor weights."""
