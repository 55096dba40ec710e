"""All that `results/` holds: tables, figures, the page and the summary.

`writing` writes the files, and `contents` lists the page's sections. Those are in `sections/`, and draw on `paper/`.
Both read `Results`, and make the tables and figures that `render/` turns into files.
"""
