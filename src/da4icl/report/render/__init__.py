"""How tables and figures are written: as text, Markdown, CSV, LaTeX and images."""
