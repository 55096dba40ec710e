"""A corpus from files as users have them: its transcripts, labels, people and overlap. Start at `reader.py`."""
