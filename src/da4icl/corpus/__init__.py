"""Readers for transcripts as users have them; cleaning; labels; overlap."""
