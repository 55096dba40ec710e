"""All that `results/` holds: data files, tables, figures, the two pages and the texts.

`writing` writes the files from `Results`. The sentences are in `templates/`. The modules compute what those say, and
make the tables and figures, a topic each. The report gets passed on, so ids, paths and one person's values belong in
`people` and `templates/people.html.j2` alone.
"""
