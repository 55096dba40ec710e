"""All that `results/` holds: tables, figures, the page and the summary.

`writing` writes the files, and `contents` lists the page's sections: the reader's questions in `sections/`, and what is
folded away in `appendix/`, which draws on `paper/`. All read `Results`, and make the tables and figures that `render/`
turns into files. Those get passed on, so ids, paths and one person's values belong in `people_page` alone.
"""
