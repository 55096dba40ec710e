"""Sound files, who speaks when in them, and the corrections that people make to their transcriptions."""
