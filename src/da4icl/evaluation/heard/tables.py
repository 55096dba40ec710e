"""The four tables of what was heard. Each corpus is taken alone."""

from collections.abc import Sequence

import pandas as pd

from da4icl.evaluation.heard import correlations, measure_effects, word_effects
from da4icl.evaluation.sample import Rows
from da4icl.measures.effects import people_of
from da4icl.measures.table import Conventions, measured, measures_of
from da4icl.measures.vocabulary import Vocabulary
from da4icl.retrieval import Transcript
from da4icl.target import Target


def heard_tables(
    everyone: Sequence[Transcript],
    known: Sequence[Transcript],
    predictions: pd.DataFrame,
    target: Target,
    vocabulary: Vocabulary,
) -> dict[str, pd.DataFrame]:
    """The tables by name. `everyone` has all transcripts of all corpora, and `known` those with their truth."""
    measures = measures_of(vocabulary)
    columns = {
        "measures": ["id", "label", *measures],
        "measure_effects": measure_effects.columns(target),
        "word_effects": word_effects.columns(target),
        "heard": correlations.COLUMNS,
    }
    rows: dict[str, Rows] = {name: [] for name in columns}

    def add(table: str, corpus: str, new_rows: Rows) -> None:
        rows[table] += [{"corpus": corpus} | row for row in new_rows]

    for corpus in dict.fromkeys(transcript.corpus for transcript in everyone):
        transcripts = [transcript for transcript in everyone if transcript.corpus == corpus]
        labelled = [transcript for transcript in known if transcript.corpus == corpus]
        truths = {transcript.id: target.truth_of(transcript) for transcript in labelled}
        values = pd.DataFrame(
            measured(transcripts, measures.values(), Conventions.of(transcripts)),
            index=[transcript.id for transcript in transcripts],
            columns=list(measures),
        )
        by_id = values.to_dict("index")
        add("measures", corpus, [{"id": id_, "label": truths.get(id_)} | cells for id_, cells in by_id.items()])
        if not labelled:
            continue
        people = people_of(target, labelled)
        by_measure = dict(zip(measures, people.means(values.loc[list(truths)].to_numpy()).T, strict=True))
        of_corpus = predictions[predictions["corpus"] == corpus]
        add("measure_effects", corpus, measure_effects.measure_effects(by_measure, people, target))
        add("word_effects", corpus, word_effects.word_effects(labelled, people, target))
        add("heard", corpus, correlations.correlations(of_corpus, labelled, by_measure, people, target))
    return {name: pd.DataFrame(rows[name], columns=["corpus", *columns[name]]) for name in columns}
