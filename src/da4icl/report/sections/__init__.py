"""The six questions that the page answers, a file each."""
