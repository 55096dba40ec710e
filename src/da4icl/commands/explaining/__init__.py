"""What `explain` is made of: a person beside the others, and the text that is printed."""
