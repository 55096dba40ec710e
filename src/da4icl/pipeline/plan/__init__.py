"""Which jobs a study has, with their keys and costs. It imports no torch and reads no transcript."""
