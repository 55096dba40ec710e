"""Attention over a tree of prompts that share prefixes, in one forward call."""
