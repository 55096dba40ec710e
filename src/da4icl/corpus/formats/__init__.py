"""A reader for each format of transcript, and what the readers share. `registry.py` lists the formats."""
