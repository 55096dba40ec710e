"""The statistics, where the queries' labels first meet the predictions, and all that `results/` holds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product, starmap
from typing import Any, cast

import numpy as np
import pandas as pd
from pydantic_core import to_jsonable_python

from da4icl.config.recorded import own_records
from da4icl.corpus.audio import corrections
from da4icl.corpus.record import RECORDING
from da4icl.corpus.rows import with_further_columns
from da4icl.corpus.visits import visit_orders
from da4icl.engine.lock import LockedModel
from da4icl.evaluation.design import Analysis
from da4icl.evaluation.effects import effect_tables
from da4icl.evaluation.sample import KEYS
from da4icl.evaluation.tables import layer_table, study_tables
from da4icl.findings import Findings
from da4icl.fitting.export import Export
from da4icl.fitting.models import Models, Setup
from da4icl.fitting.scoring import quality
from da4icl.methods.anchored import chooses_gamma
from da4icl.methods.base import Method, shown
from da4icl.methods.exported import Exported
from da4icl.methods.in_context import InContext
from da4icl.methods.preparing import vector_source
from da4icl.methods.task import VectorSource, as_transcript
from da4icl.report.results import Choice, GammaCurve, Results, States
from da4icl.report.run_record import ModelRecord, RunRecord
from da4icl.report.writing import write_results
from da4icl.study.artifacts import FORMAT, LAYERS, Artifact
from da4icl.study.finished import add_to_history, keep_earlier_release
from da4icl.study.inputs import Inputs, ScoredMethod
from da4icl.study.job import Facts, check_users_files
from da4icl.study.keys import Job
from da4icl.study.results_folder import replace_results
from da4icl.study.stages.scoring import answers, scored_methods
from da4icl.study.study import Fold, Study, fold_name, outer_folds

PACKAGES = "python da4icl snakemake torch transformers tokenizers peft numpy scipy scikit-learn".split()
COSTLY = ("embed", "vectors", "train", "tune", "score", "linear")  # the kinds of artifact that a method's cost counts


def _frame(inputs: Inputs, name: str) -> pd.DataFrame:
    return pd.concat(map(pd.read_parquet, inputs.files(name)), ignore_index=True)


def _transcript_table(inputs: Inputs, overlap: pd.DataFrame) -> pd.DataFrame:
    """A row for each transcript, with seed 0's fold, whether it overlaps the support set, and its place in time."""
    transcripts = with_further_columns(_frame(inputs, "transcripts.parquet")).drop(columns="delivery")
    transcripts = transcripts.sort_values("corpus", key=lambda names: names != inputs.settings.support, kind="stable")
    transcripts["overlap"] = transcripts.set_index(KEYS).index.isin(overlap.set_index(KEYS).index)
    orders = visit_orders(inputs.rows)
    transcripts["visit_order"] = pd.array([orders.get(key) for key in transcripts.set_index(KEYS).index], "Int32")
    folds = _frame(inputs, "folds.parquet")
    folds = folds.loc[folds["draw"].fillna(0) == 0, [*KEYS, "fold"]]
    return transcripts.merge(folds.astype({"fold": "Int32"}), on=KEYS, how="left")


def _answers(study: Study, inputs: Inputs) -> pd.DataFrame:
    """The answers of all seeds. A study without prompts has no `infer` jobs."""
    if inputs.having("predictions.parquet"):
        return _frame(inputs, "predictions.parquet")
    return answers(study, inputs, study.settings.all_seeds).to_pandas()


def statistics(study: Study, inputs: Inputs) -> dict[str, pd.DataFrame]:
    """Each table of the analysis, by its name."""
    settings = inputs.settings
    analysis = Analysis.of(settings)
    overlap = _frame(inputs, "overlap.parquet")
    transcripts = _transcript_table(inputs, overlap)
    labelled = [transcript for transcript in inputs.transcripts if transcript.is_known]
    everyone = [as_transcript(row, settings.quantity, labelled=False) for row in inputs.rows]
    tasks = [inputs.split(fold) for fold in outer_folds(settings, len(settings.repeats))]
    tables = study_tables(_answers(study, inputs), transcripts.drop(columns="text"), labelled, tasks, analysis)
    vocabulary = analysis.vocabulary if settings.is_speech else None
    tables |= effect_tables(everyone, labelled, tables["predictions"], settings.prediction_target, vocabulary)
    tables["measures"] = tables["measures"].merge(transcripts[[*KEYS, "participant", "visit"]], on=KEYS)
    tables |= {"transcripts": transcripts, "overlap": overlap}
    return {name: table.reset_index(drop=True) for name, table in tables.items()}


# What the jobs recorded, gathered by method


def _tokens(scored: ScoredMethod) -> int:
    """The tokens that a method asked its jobs for, whether or not the cache had their passes."""
    callers: dict[Artifact, set[str]] = defaultdict(set)
    for part, inputs in scored.parts:
        of_part = {"", part.key, *(index.model_dump_json() for index in part.needs.indexes)}
        for artifact in inputs.artifacts:
            if artifact.kind in COSTLY:
                callers[artifact] |= of_part
    return sum(artifact.facts["tokens_asked"].get(name, 0) for artifact, names in callers.items() for name in names)


def _jobs(artifacts: Iterable[Artifact]) -> pd.DataFrame:
    rows = [artifact.facts | {"rule": artifact.record["rule"]} for artifact in artifacts]
    return pd.DataFrame(rows, columns=["rule", "tokens", "seconds", "peak_ram", "peak_gpu"])


def _told(part: Method, inputs: Inputs, fold: Fold | None) -> list[dict[str, Any]]:
    """What a part told of one task, in each shard."""
    return [shard.facts["methods"][part.key][fold_name(fold)] for shard in inputs.having("scores.parquet")]


def _method_facts(scored: ScoredMethod) -> list[dict[str, Any]]:
    """What a method told of the whole support set, in each shard."""
    parts = [_told(part, inputs, None) for part, inputs in scored.parts]
    if len(parts) == 1:
        return parts[0]
    # A blend has no layer of its own, but its encoder may have cut texts.
    return next((shards for shards in parts if "support_cut" in shards[0]), [{}])


def _choice(scored: ScoredMethod, fold: Fold | None) -> Choice:
    """What a method took from one task's support set, and how it did on that set's inner folds."""
    tunings = [inputs.tuning(part, fold) for part, inputs in scored.parts if chooses_gamma(part)]
    gammas = [shown(tuning["chosen"]["gamma"]) for tuning in tunings]
    told = [_told(part, inputs, fold)[0] for part, inputs in scored.parts]
    layers = [str(facts["layer"]) for facts in told if "layer" in facts]
    figures = {}
    if scored.method.holds_out:
        task = scored.inputs[0].split(fold)
        combination = scored.combination(fold)
        figures = quality(task, combination.blend(task, scored.held_out(fold)), combination.calibrations)
        for calibration in list(combination.calibrations.values())[:1]:
            figures |= {name: value for name, value in calibration._asdict().items() if name in Choice._fields}
    number, repeat = fold or (None, None)
    return Choice(scored.method.name, number, ", ".join(gammas), ", ".join(layers), **figures, draw=repeat)


def _choices(scored: ScoredMethod) -> list[Choice]:
    chooses = scored.method.holds_out or scored.method.model_dump().get("layer") == "auto"
    return [_choice(scored, fold) for fold in scored.folds if chooses]


def _gamma_curves(scored: ScoredMethod) -> Iterator[GammaCurve]:
    """How each candidate for γ did, for each task and each part that chooses one."""
    for fold, (part, inputs) in product(scored.folds, scored.parts):
        if chooses_gamma(part):
            tuning = inputs.tuning(part, fold)
            name = part.name if part is scored.method else f"{part.name} in {scored.method.name}"
            points = {shown(point["gamma"]): (point["balanced_accuracy"], point["auroc"]) for point in tuning["curve"]}
            number, repeat = fold or (None, None)
            yield GammaCurve(name, number, shown(tuning["chosen"]["gamma"]), points, repeat)


def _task_vectors(methods: Sequence[ScoredMethod]) -> States | None:
    """The task vectors of the first method that has some, one for each demo."""
    scored = next((each for each in methods if each.method.needs.vectors and each.method.needs.sub_demos), None)
    if scored is None:
        return None
    (inputs,) = scored.inputs
    # With no other corpus the whole support set has no vectors, and a demo's comes from the first fold that has it.
    folds = [None] if len(inputs.settings.corpora) > 1 else outer_folds(inputs.settings, 1)[1:]
    sub_demos: dict[str, tuple[str, ...]] = {}
    for fold in reversed(folds):
        sub_demos.update(sorted(starmap(vector_source, inputs.demos(scored.method.needs.sub_demos, fold).items())))
    sources = sorted(starmap(VectorSource, sub_demos.items()))
    return States(scored.method.name, [source.id for source in sources], np.array([inputs.vectors[s] for s in sources]))


def _layers(methods: Sequence[ScoredMethod]) -> pd.DataFrame:
    """What each layer showed for each query and seed of the in-context methods, which go by their names."""
    frames = []
    for scored in methods:
        method = scored.method
        if isinstance(method, InContext):
            rows = _frame(scored.inputs[0], "layers.parquet")
            # A method with the same scores and more seeds may have run in further repeats.
            is_own = (rows["method"] == method.key) & (rows["draw"].fillna(0) < method.seeds)
            frames.append(rows[is_own].assign(method=method.name))
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=LAYERS.names)


# run.json


def _model_record(setup: Setup, methods: Sequence[ScoredMethod], models: Models) -> ModelRecord:
    model = cast(LockedModel, setup.model)
    on_model = [(scored, inputs) for scored in methods for inputs in scored.inputs if inputs.setup == setup]
    artifacts = (artifact for _, inputs in on_model for artifact in inputs.artifacts)
    info = models.prompter(setup).info
    return {
        "name": model.name,
        "is_folder": model.is_folder,
        "revision": model.revision,
        "dtype": model.dtype,
        "quantize": model.quantize,
        "precision": model.precision,
        "parameters": info.parameters,
        "blocks": info.layers,
        "margin_noise": next((artifact.facts["noise"] for artifact in artifacts if artifact.kind == "noise"), None),
        "methods": list(dict.fromkeys(scored.method.name for scored, _ in on_model)),
    }


def _versions(all_facts: Iterable[Facts]) -> dict[str, str | None]:
    """For each package, the versions that made the numbers: several, where a study was run across an upgrade."""
    by_package = defaultdict(set)
    for facts in all_facts:
        for package, version in facts["versions"]:
            by_package[package].add(version)
    return dict.fromkeys(PACKAGES) | {package: " and ".join(sorted(found)) for package, found in by_package.items()}


def _part_record(inputs: Inputs) -> dict[str, Any]:
    """Where `explain` and `predict` find a part again."""
    artifacts = [artifact.path.as_posix() for artifact in inputs.artifacts if artifact.kind != "infer"]
    return {"setup": inputs.setup.model_dump(mode="json"), "artifacts": artifacts}


def _run_record(study: Study, inputs: Inputs, methods: Sequence[ScoredMethod]) -> RunRecord:
    setups = dict.fromkeys(study.language_models().values())
    models = [_model_record(setup, methods, inputs.models) for setup in setups]
    first: Mapping[str, Any] = models[0] if models else {}
    all_facts = [artifact.facts for artifact in inputs.artifacts]
    encoders = [part.setup.model for part in study.all_parts if part.setup.model and not part.setup.prompt]
    checksums = {name: value for facts in all_facts for name, value in facts.get("checksums", {}).items()}
    record: RunRecord = {
        "format_version": FORMAT,
        "config": study.settings.model_dump(mode="json"),
        "model": first.get("name"),
        "revision": first.get("revision"),
        "dtype": first.get("dtype"),
        "quantize": first.get("quantize"),
        "device": ", ".join(sorted({device for facts in all_facts for device in facts["devices"]})) or None,
        "margin_noise": first.get("margin_noise"),
        "models": models,
        "encoders": to_jsonable_python({model.name: model for model in encoders}),
        "recognisers": to_jsonable_python(study.recognisers),
        "versions": _versions(all_facts),
        "input_checksums": checksums | study.files,
        "parts": {scored.method.name: list(map(_part_record, scored.inputs)) for scored in methods},
    }
    if own_methods := list(own_records(study.settings)):
        record["own_methods"] = own_methods
    return record


def _write_transcriptions(study: Study, inputs: Inputs) -> None:
    """Puts the words of each corpus's recordings where the user can correct them."""
    for artifact in inputs.having("transcripts.parquet"):
        name = artifact.facts["corpus"]
        if name in study.recognisers:
            texts = {
                row["id"]: row["text"] for row in inputs.rows if (row["corpus"], row["read_from"]) == (name, RECORDING)
            }
            corrections.write(name, texts, artifact.facts["recordings"])


def report(job: Job, inputs: Inputs, output: Any) -> None:
    """Computes the statistics, writes every file of the results, and then puts those in `results/` and the history."""
    study = job.study
    settings = study.settings
    methods = scored_methods(study, inputs)
    corpora = [artifact.facts for artifact in inputs.having("transcripts.parquet")]
    tables = statistics(study, inputs)
    layers = (
        layer_table(_layers(methods), tables["transcripts"], settings.label_names) if settings.report.layers else None
    )
    results = Results(
        settings=settings,
        run=_run_record(study, inputs, methods),
        findings=Findings.from_json(inputs.having("overlap.parquet")[0].facts["findings"]),
        tokens={scored.method.name: _tokens(scored) for scored in methods},
        method_facts={scored.method.name: _method_facts(scored) for scored in methods},
        excluded={facts["corpus"]: facts["excluded"] for facts in corpora},
        jobs=_jobs(inputs.artifacts),
        states=_task_vectors(methods),
        choices=[choice for scored in methods for choice in _choices(scored)],
        gamma_curves=[curve for scored in methods for curve in _gamma_curves(scored)],
        layers=layers,
        exports={each.name: Export.named_by(each, settings) for each in settings.methods if isinstance(each, Exported)},
        **tables,
    )
    write_results(results, job.artifact.folder)
    check_users_files(job)
    _write_transcriptions(study, inputs)
    keep_earlier_release()
    replace_results(job.artifact.folder, job.key)
    add_to_history()
