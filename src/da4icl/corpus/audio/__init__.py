"""Sound files, who speaks when in them, and their transcriptions with the corrections that people make."""
