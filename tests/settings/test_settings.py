import re
from pathlib import Path

import pytest
import yaml
from studies import ROOT

from da4icl.config.loading import load_settings, parse_settings
from da4icl.config.study import Settings
from da4icl.errors import StudyError
from da4icl.methods.registry import METHODS
from da4icl.settings import ModelSettings


def test_config_yaml_shows_every_setting_at_its_default_unless_it_says_otherwise():
    lines = (ROOT / "config.yaml").read_text().splitlines()
    shown = yaml.safe_load("\n".join(lines))
    assert set(shown) == set(Settings.model_fields) and set(shown["model"]) == set(ModelSettings.model_fields)
    settings = parse_settings(shown)
    assert (settings.primary_method, settings.prompt.answer_turn) == ("recipe", "assistant")
    unmarked = yaml.safe_load("\n".join(line for line in lines if "# NOT THE DEFAULT" not in line))
    assert parse_settings(unmarked).model_dump() == parse_settings({}).model_dump()


def test_the_conda_environment_has_the_pinned_versions():
    pins = set((ROOT / "envs/constraints.txt").read_text().lower().replace("_", "-").split())
    assert set(yaml.safe_load((ROOT / "envs/da4icl.yaml").read_text())["dependencies"][-1]["pip"]) < pins


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"gama": 1}, "unknown key 'gama'. Did you mean 'gamma'?"),
        ({"model": {"dtyp": "auto"}}, "model: unknown key 'dtyp'. Did you mean 'dtype'?"),
        ({"order": "farfirst"}, "order: 'farfirst' is not valid. Did you mean 'far_first'?"),
        ({"methods": ["da4icl", "icl-dcrr"]}, "Did you mean 'icl-dcr'?"),
        ({"methods": [{"use": "icl-dcr", "gamma": 1}]}, "methods[0]: unknown key 'gamma'"),
        ({"methods": [{"use": "da4icl", "retrieval": "semantc"}]}, "methods[0].retrieval: 'semantc' is not valid"),
        ({"methods": [{"use": "da4icl", "pairs": 2}]}, "DCR always gives four pairs"),
        ({"methods": [{"use": "icl-zero", "pairs": 2}]}, "no longer icl-zero"),
        ({"methods": ["da4icl", {"use": "da4icl", "gamma": 0}]}, "the name 'da4icl' is taken"),
        ({"methods": [{"use": "da4icl", "sweep": {"gamma": 1}}]}, "a list of values"),
        ({"methods": [{"use": "imported"}]}, "methods[0].path: is missing"),
        ({"methods": []}, "methods: should be a list"),
        ({"gamma": []}, "gamma: should be a number or a list"),
        ({"gamma": "nan"}, "gamma: should be a number or a list"),
        ({"gamma": "atuo"}, "or auto, not 'atuo'"),
        ({"gamma_candidates": ["auto"]}, "gamma_candidates[0]: should be a number"),
        ({"folds": 1}, "folds: should be greater than or equal to 2"),
        ({"fold_file": "f.csv"}, "also set `folds`"),
        ({"corpora": [{"name": "a", "path": "a"}]}, "or one and `folds: 5`"),
        ({"methods": ["blend"]}, "methods[0].of: is missing"),
        ({"methods": [{"use": "blend", "of": "probe"}]}, "methods[0].of: should be a list"),
        ({"methods": [{"use": "blend", "of": ["probe"]}]}, "give two methods or more"),
        ({"methods": [{"use": "blend", "of": ["prob", "tfidf"]}]}, "Did you mean 'probe'?"),
        ({"methods": [{"use": "blend", "of": ["blend", "tfidf"]}]}, "a blend cannot hold a blend"),
        ({"methods": [{"use": "tfidf", "model": "m"}]}, "methods[0]: unknown key 'model'"),
        ({"methods": [{"use": "probe", "model": {"nam": "m"}}]}, "methods[0].model: unknown key 'nam'"),
        ({"methods": [{"use": "blend", "of": ["tfidf", {"use": "probe", "model": "a"}], "model": "b"}]}, "no part"),
        ({"seeds": 0}, "seeds: should be greater than or equal to 1"),
        ({"seeds": True}, "seeds: true is not a number"),
        ({"temperature": -1}, "temperature:"),
        ({"support": "trian"}, "Did you mean 'train'?"),
        ({"reference": "icl-drc"}, "Did you mean 'icl-dcr'?"),
        ({"labels": [{"name": True}, {"name": "b"}]}, "labels[0].name: YAML reads this word as true or false"),
        ({"labels": [{"name": "a", "aliases": [1]}, {"name": "b", "aliases": ["1.0"]}]}, "'1' stands for both"),
        ({"prompt": {"demo": "{txt} -> {label}"}}, "demo must hold {text} once"),
        ({"prompt": {"query": "{text}"}}, "need an arrow"),
    ],
)
def test_a_bad_setting_is_placed_and_explained(config, message):
    with pytest.raises(StudyError, match=re.escape(message)):
        parse_settings(config)


def test_overrides_merge_and_come_as_snakemake_passes_them():
    Path("config.yaml").write_text("model: {name: mine, dtype: float16}\ngamma: [1, 2, 3]\npauses: true")
    settings = load_settings({"model": {"dtype": "float32"}, "gamma": ["0.5", "1"], "pauses": "false"})
    assert (settings.model.name, settings.model.dtype) == ("mine", "float32")
    assert settings.methods[0].gamma == (0.5, 1) and not settings.corpora[0].pauses


@pytest.mark.parametrize(
    ("text", "message"), [("seeds: 1\nseeds: 2", "appears twice"), ("a: [", "line 1"), ("- a", "key")]
)
def test_bad_yaml(text, message):
    Path("config.yaml").write_text(text)
    with pytest.raises(StudyError, match=message):
        load_settings()


def test_a_sweep_is_a_method_for_each_point_and_defaults_reach_those_that_take_them():
    sweep = {"use": "tv-add", "sweep": {"retrieval": ["random", "dcr"], "strength": [0.25, 1]}}
    methods = parse_settings({"pairs": 2, "methods": [sweep, "icl-zero", {"name": "x", "use": "icl-random"}]}).methods
    assert [method.name for method in methods[1:3]] == [
        "tv-add[retrieval=random,strength=1]",
        "tv-add[retrieval=dcr,strength=0.25]",
    ]
    assert [method.n_pairs for method in methods] == [2, 2, 4, 4, 0, 2]


def test_a_resolved_config_reads_back_the_same():
    needed = {
        "exported": {"path": "shared"},
        "imported": {"path": "x.csv"},
        "blend": {"of": ["probe", {"use": "da4icl", "gamma": "auto"}], "model": "m"},
    }
    methods = [{"use": use} | needed.get(use, {}) for use in METHODS]
    sweep = {"use": "icl-random", "sweep": {"retrieval": ["dcr"], "order": ["shuffled"]}}
    resolved = parse_settings({"pairs": 2, "speaker": "CHI", "methods": [*methods, sweep]}).model_dump(mode="json")
    assert parse_settings(resolved).model_dump(mode="json") == resolved


def test_a_methods_model_takes_the_studys_settings_but_not_another_models_revision():
    entries = [{"use": "probe", "sweep": {"model": ["org/b", {"dtype": "float32"}]}}]
    model = {"name": "org/a", "revision": "abc", "dtype": "float16", "threads": 1}
    other, same = parse_settings({"model": model, "methods": entries}).methods
    assert (other.name, same.name) == ("probe[model=b]", "probe[model=a@abc]")
    assert other.model == ModelSettings(name="org/b", dtype="float16", threads=1)
    assert same.model == ModelSettings(**model | {"dtype": "float32"})


def test_a_blend_has_no_more_seeds_than_a_part_that_draws():
    entries = [{"use": "icl-random", "seeds": 3}, {"use": "tfidf", "seeds": 1}]
    assert parse_settings({"methods": [{"use": "blend", "of": entries}]}).methods[0].seeds == 3


def test_a_blend_takes_the_studys_method_of_a_name_and_gives_its_model_to_parts_without_one():
    blend = {"use": "blend", "of": ["probe", "own", "icl-zero", "tfidf"], "model": "large"}
    entries = [blend, {"use": "probe", "layer": 3}, {"name": "own", "use": "probe", "model": "small"}]
    parts = parse_settings({"methods": entries}).methods[0].parts
    assert parts[0].layer == 3
    assert [getattr(part, "model", None) and part.model.name for part in parts] == ["large", "small", "large", None]
