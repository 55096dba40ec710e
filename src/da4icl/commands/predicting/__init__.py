"""What `predict` is made of: reading new transcripts, and the study or export that scores them."""
