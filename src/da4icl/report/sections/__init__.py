"""A file for each section of the page."""
