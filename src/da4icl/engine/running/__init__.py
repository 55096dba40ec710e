"""Takes passes through a loaded model. Its modules import torch."""
