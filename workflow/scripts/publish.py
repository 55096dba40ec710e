from pathlib import Path
from typing import TYPE_CHECKING

from da4icl.study.node import Artifact
from da4icl.study.publish import publish

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

report = Artifact("report", snakemake.params.digest)
publish(report)
Path(snakemake.log[0]).write_text(f"results/ is a copy of {report.folder}\n", encoding="utf-8")
