"""Pinning models, and the messages for those that cannot be used."""

import os
import shutil
from pathlib import Path
from unittest.mock import Mock

import huggingface_hub
import pytest
import tiny
import torch
from huggingface_hub import errors
from reference import Reference
from safetensors.torch import load_file, save_file
from studies import configure, invoke, make_study
from transformers.integrations import hub_kernels
from trees import a_pass

from da4icl.engine import devices, loading
from da4icl.engine.engine import Engine
from da4icl.engine.loading import load_model
from da4icl.engine.lock import CACHE, ModelLock, model_folder
from da4icl.engine.model_info import describe
from da4icl.errors import StudyError
from da4icl.settings import ModelSettings


def pinned(name="org/model", cluster=False, **settings):
    lock = ModelLock()
    model = lock.pin(ModelSettings(name=str(name), **settings), cluster)
    lock.save()
    return model


@pytest.fixture
def hub(monkeypatch):
    download = Mock(return_value="snapshots/first/config.json")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return download


def test_only_an_update_moves_a_commit(hub):
    assert pinned().revision == "first"
    hub.return_value = "snapshots/second/config.json"
    assert pinned("org/other").revision == "second"
    assert pinned().revision == pinned(dtype="float16").revision == "first"
    assert ModelLock().pin_revision(ModelSettings(name="org/model"), update=True).revision == "second"


def test_fetch_leaves_the_dtype_to_the_first_run(llama, monkeypatch):
    monkeypatch.setattr(devices, "best_dtype", lambda device: "float32")
    make_study(llama)
    configure(model={"name": str(llama)})
    assert invoke("fetch").exit_code == 0
    monkeypatch.setattr(devices, "best_dtype", lambda device: "float16")
    assert Path("model.lock").exists() and pinned(llama).dtype == "float16"


def test_a_dtype_is_chosen_again_until_something_has_been_computed_in_it(llama, monkeypatch):
    def pinned_where(best):
        monkeypatch.setattr(devices, "best_dtype", lambda device: best)
        return pinned(llama)

    assert pinned_where("float32").dtype == "float32"  # as in a run on a login node that got no further
    model = pinned_where("bfloat16")
    Engine(lambda: load_model(model, "cpu", 1, 0), model.identity, CACHE).run([a_pass([1, 2, 3])])
    assert pinned_where("float32").dtype == "bfloat16"
    shutil.rmtree("artifacts")
    assert pinned_where("float32").dtype == "bfloat16"


def test_a_cluster_run_does_not_take_the_login_nodes_dtype_and_keeps_its_own(hub, monkeypatch):
    monkeypatch.setattr(devices, "best_dtype", lambda device: "float32")
    assert [pinned().dtype, pinned(cluster=True).dtype, pinned().dtype] == ["float32", "bfloat16", "bfloat16"]
    assert pinned(cluster=True, dtype="float16").dtype == "float16"


@pytest.mark.parametrize(("capability", "dtype"), [((7, 5), "float16"), ((8, 0), "bfloat16")])
def test_a_gpu_without_bfloat16_gets_float16(monkeypatch, capability, dtype):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert devices.best_dtype(torch.device("cuda")) == dtype


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (errors.GatedRepoError("", response=Mock(headers={})), "gated. Accept its licence.*hf auth login"),
        (errors.RepositoryNotFoundError("", response=Mock(headers={})), "Check model.name"),
        (errors.LocalEntryNotFoundError(""), "da4icl fetch"),
    ],
)
def test_a_model_that_cannot_be_had(hub, error, message):
    hub.side_effect = error
    with pytest.raises(StudyError, match=message):
        pinned()


@pytest.mark.parametrize("error", [ConnectionResetError("reset by peer"), RuntimeError("CAS service error")])
def test_a_dropped_download_says_how_to_go_on(hub, error, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "snapshot_download", Mock(side_effect=error))
    with pytest.raises(StudyError, match=r"download of org/model broke off.*da4icl fetch"):
        model_folder(pinned(), weights=True)


def test_end_tokens_come_from_every_place_that_names_some():
    folder = tiny.save_model("model", "gemma3-images")
    tiny.tf.GenerationConfig(eos_token_id=[9]).save_pretrained(folder)
    assert describe(pinned(folder), True)[0].end_tokens == [2, 7, 9]


def test_a_soft_cap_is_kept_where_transformers_would_take_sdpa(model_of, monkeypatch):
    monkeypatch.setattr(tiny.tf.Gemma2PreTrainedModel, "_supports_sdpa", True)  # as in 5.17
    ids = torch.arange(10, 40)[None]
    loaded = load_model(pinned(model_of("gemma2"), dtype="float32"), "cpu", 1, 0)
    torch.testing.assert_close(loaded(ids).logits, Reference(model_of("gemma2")).model(ids).logits)


def test_a_model_that_cublas_cannot_make_room_for(llama, monkeypatch):
    monkeypatch.setattr(loading, "from_folder", Mock(side_effect=RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")))
    with pytest.raises(StudyError, match=r"needs .* smaller model"):
        load_model(pinned(llama, dtype="float32"), "cpu", 1, 0)


def test_new_weights_under_an_old_date_are_a_new_model_and_fail_a_waiting_job():
    weights = Path(tiny.save_model("model")) / "model.safetensors"
    before, stat = pinned("model"), weights.stat()
    tiny.save_model("model", seed=1)
    os.utime(weights, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    with pytest.raises(StudyError, match="changed after this run was planned"):
        load_model(before, "cpu", 1, 0)
    assert pinned("model").revision != before.revision


def test_a_cuda_node_loads_a_model_without_fetching_kernels(llama, monkeypatch):
    monkeypatch.setattr(hub_kernels, "get_device_type", lambda *_: "cuda")
    monkeypatch.setattr(hub_kernels, "_kernels_kernelize", Mock(side_effect=ValueError("no network")), raising=False)
    assert not load_model(pinned(llama, dtype="float32"), "cpu", 1, 0).use_kernels


def test_a_model_that_is_too_large(llama):
    with pytest.raises(StudyError, match=r"needs 400000.0 GB in float32.*smaller model"):
        load_model(pinned(llama, dtype="float32"), "cpu", 1, 10**14)


def test_a_device_that_is_not_there(llama):
    with pytest.raises(StudyError, match="no such device"):
        load_model(pinned(llama, dtype="float32"), "cuda:99", 1, 0)


def test_missing_and_truncated_weights():
    weights = Path(tiny.save_model("model")) / "model.safetensors"
    save_file({name: w.clone() for name, w in load_file(weights).items() if "lm_head" not in name}, weights)
    with pytest.raises(StudyError, match=r"no weights for lm_head"):
        load_model(pinned("model"), "cpu", 1, 0)
    weights.write_bytes(weights.read_bytes()[:999])
    with pytest.raises(StudyError, match="Cannot read the weights"):
        load_model(pinned("model"), "cpu", 1, 0)


def test_a_folder_without_a_tokenizer():
    for file in Path(tiny.save_model("model")).glob("tokenizer*"):
        file.unlink()
    with pytest.raises(StudyError, match="tokenizer"):
        describe(pinned("model"), True)
