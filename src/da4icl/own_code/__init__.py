"""A user's own retrieval, edit or method: from `mine.py:name`, or from a Python object, to the code that runs."""
