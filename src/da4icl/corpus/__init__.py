"""From files as users have them to one table of transcripts. Start at `reader.py`.

Transcripts: `files` decodes them, and `chat` or `plain` reads them, with `subtitles`, `speakers` and `speech`.
Tables: `cells` reads each format, `table` finds the header, and `columns` checks the values.
Then `labels`, `people` and `overlap` complete each `Record`, and `rows` makes a table's row of it.

Every job imports this package, so openpyxl, python-docx and pyarrow are imported where a file needs them.
"""
