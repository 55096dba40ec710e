"""Named numbers for a transcript, of the kind that clinicians report, and how well one number alone tells the truth."""
