from pathlib import Path

from da4icl.commands.doctor import examine
from da4icl.files import write_json
from da4icl.study.job import logged

with logged(snakemake.log[0], "doctor"):
    write_json(Path(snakemake.output.report), examine(snakemake.params.settings))
