"""From recordings to words: finding the speech, running Whisper on it, and caching the result."""
