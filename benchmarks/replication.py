"""Runs the studies of studies/replication.yaml. A study that was stopped goes on from its cache."""

import argparse
import subprocess
import sys
from pathlib import Path

import pandas as pd
import yaml

PLAN = yaml.safe_load((Path(__file__).parent / "studies/replication.yaml").read_text(encoding="utf-8"))


def set_up(study: dict, data: Path, folder: Path, threads: int | None) -> None:
    """Writes a study's config and its two tables."""
    folder.mkdir(parents=True, exist_ok=True)
    config = study["config"] | {"model": study["config"]["model"] | {"threads": threads}}
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    (folder / "support.csv").write_bytes((data / study["task"] / "support.csv").read_bytes())
    queries = pd.read_csv(data / study["task"] / "queries.csv", dtype=str, keep_default_na=False)
    queries.groupby("label").head(study["queries"] // 2).to_csv(folder / "queries.csv", index=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to `da4icl run`.")
    parser.add_argument("data", type=Path, help="a folder for each task, with support.csv and queries.csv")
    parser.add_argument("studies", type=Path, help="where the studies run")
    parser.add_argument("--only", nargs="+", choices=list(PLAN), default=list(PLAN))
    parser.add_argument("--threads", type=int)
    arguments, others = parser.parse_known_args()
    for name in arguments.only:
        folder = arguments.studies / name
        set_up(PLAN[name], arguments.data, folder, arguments.threads)
        subprocess.run([Path(sys.executable).with_name("da4icl"), "run", *others], cwd=folder, check=True)


if __name__ == "__main__":
    main()
