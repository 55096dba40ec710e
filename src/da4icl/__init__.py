"""Demo-centric anchoring for in-context learning (DA4ICL), as a reproducible study."""

__version__ = "0.1.0"
