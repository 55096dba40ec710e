"""One validation, for `da4icl check` and for the workflow; and the warnings about new transcripts."""
