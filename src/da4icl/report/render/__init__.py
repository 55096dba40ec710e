"""How tables, figures and the page are written: as text, Markdown, CSV, LaTeX, images and HTML."""
