"""What stands folded away at the end of the page, and the tables and figures that only have files."""
