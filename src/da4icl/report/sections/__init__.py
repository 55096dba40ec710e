"""A file for each section of the page, and for each large part of one."""
