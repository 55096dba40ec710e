"""A whole study's settings, and how they are read. They include its methods, and so lie above those."""
