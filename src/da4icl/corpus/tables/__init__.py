"""Tables of transcripts, labels and demographics. `registry.py` lists the formats, and `reading.py` gives the rows."""
