"""What a study keeps on disk: artifacts and their schemas, results, the history, exports, and older formats."""
