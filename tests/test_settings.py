import re
from pathlib import Path

import pytest
import yaml
from studies import ROOT

from da4icl.errors import StudyError
from da4icl.method_settings import METHODS
from da4icl.settings import ModelSettings, Settings, load_settings, parse_settings


def test_config_yaml_shows_every_setting_at_its_default():
    shown = yaml.safe_load((ROOT / "config.yaml").read_text())
    assert set(shown) == set(Settings.model_fields) and set(shown["model"]) == set(ModelSettings.model_fields)
    assert parse_settings(shown).model_dump() == parse_settings({}).model_dump()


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
    ("text", "message"), [("seeds: 1\nseeds: 2", "stands twice"), ("a: [", "line 1"), ("- a", "key")]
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
    methods = [{"use": use} | ({"path": "x.csv"} if use == "imported" else {}) for use in METHODS]
    sweep = {"use": "icl-random", "sweep": {"retrieval": ["dcr"], "order": ["shuffled"]}}
    resolved = parse_settings({"pairs": 2, "speaker": "CHI", "methods": [*methods, sweep]}).model_dump(mode="json")
    assert parse_settings(resolved).model_dump(mode="json") == resolved
