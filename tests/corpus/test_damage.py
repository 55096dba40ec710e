"""Damaged or oversized input gives a result or a message, and never anything else."""

import json
import re
import sys
from contextlib import suppress
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from layouts import chat, write
from studies import command
from test_tools import FILES, ONE, SAID, corpus, texts, workbook

from da4icl import StudyError
from da4icl.config.loading import load_settings

WHOLE = {name: content for name, (content, _) in FILES.items()} | {
    "a.cha": chat("the boy [x 2] <is on> [//] &-uh the stool"),
    "table.csv": f'id,label,age,text\na,AD,70,"{ONE}"\nb,HC,71,"{ONE}"\n',
    "table.jsonl": json.dumps({"id": "a", "age": 70, "text": ONE}) + "\n",
}
SPLINTERS = [*'\n\t\r\0"<>[]{}:,;*@%\x15\ufeff', "-->", "00:00:01", "[x 9]", "9" * 5000, "[" * 1100, "PAR:", "\\ud800"]
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(SPLINTERS).map(str.encode) | st.binary(max_size=4)),
    min_size=1,
    max_size=4,
)
MANY = settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])


def damaged(data, edits):
    for where, removed, added in edits:
        start = int(where * len(data))
        data = data[:start] + added + data[start + removed :]
    return data


@MANY
@given(st.sampled_from(sorted(WHOLE)), EDITS)
def test_damaged_text_gives_speech_or_a_message_that_names_the_file(name, edits):
    speaker = FILES[name][1] if name in FILES else None
    found, findings = texts(name, damaged(WHOLE[name].encode(), edits), speaker=speaker)
    assert found or findings.errors
    assert all(name in error for error in findings.errors)
    assert all(re.search(r"\w", text) and text.encode() for text in found)


@settings(MANY, max_examples=100)
@given(st.sampled_from(["t.xlsx", "t.parquet"]), EDITS)
def test_a_damaged_workbook_or_parquet_file_likewise(name, edits):
    if not Path("t.xlsx").with_stem("whole").exists():
        workbook("whole.xlsx", [("id", "text"), ("a", SAID)])
        pd.DataFrame({"id": ["a"], "text": [SAID]}).to_parquet("whole.parquet")
    Path(name).write_bytes(damaged(Path(name).with_stem("whole").read_bytes(), edits))
    records, findings = corpus(name)
    assert records or name in findings.errors[0]


@settings(MANY, max_examples=60)
@given(EDITS)
def test_a_damaged_config_likewise(edits):
    whole = "gamma: [1, 0.2]\nlabels: [{name: a}, {name: b}]\nmethods:\n  - {use: da4icl, sweep: {mu: [prompt]}}\n"
    Path("config.yaml").write_bytes(damaged(whole.encode(), edits))
    with suppress(StudyError):
        assert load_settings().methods


def _wide_workbook():
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [("id", "text"), *((n, "a " * 16_000) for n in range(1000))]:
        sheet.append(row)
    book.save("t.xlsx")


CAPPED = """
import resource, sys
from da4icl.cli import main
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for words in sys.argv[1:]:
    sys.argv = ["da4icl", *words.split()]
    try:
        main()
    except SystemExit as stop:
        print(" ".join(str(stop.code).split())[:400])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_what_is_over_a_limit_is_refused_within_a_gigabyte():
    hundred = list(range(1, 101))
    configs = {
        "folds: 1000000": "folds: should be less than or equal to 1000",
        "methods: [{use: icl-ensemble, members: 1000000000}]": "members: should be less than or equal to 1000",
        f"methods: [{{use: icl-random, sweep: {{pairs: {hundred}, seeds: {hundred}, temperature: {hundred}}}}}]": (
            "it has 1,000,000 variants"
        ),
        "gamma: " + "[" * 5000 + "]" * 5000: "nested too deeply",
        "seeds: " + "9" * 5000: "a value that cannot be read",
        "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)): "over 100,000 values",
    }
    write("config.yaml", "")
    expected = {}
    for number, (config, message) in enumerate(configs.items()):
        write(f"{number}.yaml", config)
        expected[f"check --configfile {number}.yaml"] = message
    _wide_workbook()
    pd.DataFrame({"id": "a", "text": pd.Categorical.from_codes([0] * 100_000, ["a " * 50_000])}).to_parquet("t.parquet")
    write("a.cha", chat(" .\n*PAR:\t".join(["<the boy is on the stool> [x 1000]"] * 20_000)))
    write("a.json", '{"text": "a", "start": ' + "9" * 50_000 + "}")
    expected |= {f"text t.{kind}": "it expands to over" for kind in ("xlsx", "parquet")}
    expected |= {"text a.cha": "repetitions add over", "text a.json": "far too large"}
    said = command(sys.executable, "-c", CAPPED, *expected, env={"OPENBLAS_NUM_THREADS": "1"}).stdout.splitlines()
    for line, message in zip(said, expected.values(), strict=True):
        assert message in line
