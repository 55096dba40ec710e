"""GPUs that torch cannot use, with a stand-in for nvidia-smi."""

import os
import re
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from da4icl.engine import devices
from da4icl.engine.loading import load_model
from da4icl.engine.lock import LockedModel
from da4icl.errors import StudyError


@pytest.fixture
def machine(monkeypatch, tmp_path):
    for name in (*devices.GIVEN_BY_SLURM, "SLURM_JOB_ID"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(devices, "DEVICE_FILES", tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    devices._warn_once.cache_clear()

    def having(gpu, in_slurm=False):
        Path("nvidia-smi").write_text(f"#!/bin/sh\necho '{gpu}'\n" if gpu else "#!/bin/sh\nexit 9\n")
        Path("nvidia-smi").chmod(0o755)
        for name in ("SLURM_JOB_ID", "SLURM_JOB_GPUS") if in_slurm else ():
            monkeypatch.setenv(name, "0")

    return having


@pytest.mark.parametrize(
    ("gpu", "said"),
    [
        ("NVIDIA A100-SXM4-80GB, 535.104.05, 8.0", r"CUDA 13.0, cannot use NVIDIA A100.* driver 535.104.05.*cu126"),
        ("Tesla V100, 580.65, 7.0", "cu126"),
        ("NVIDIA B200, 570.86, 10.0", "cu129"),
        ("Tesla T4, 470.82", "driver must be 525"),
        ("NVIDIA H100, 580.65, 9.0", "That build suits it"),
    ],
)
def test_a_slurm_job_stops_at_a_gpu_that_it_cannot_use(machine, gpu, said):
    machine(gpu, in_slurm=True)
    with pytest.raises(StudyError, match=said):
        devices.pick_device("auto")
    assert devices.pick_device("cpu").type == "cpu"


@pytest.mark.parametrize("driver", ["525.60", "560.28", "570.86", "580.65", "595.10"])
@pytest.mark.parametrize("capability", [0.0, 6.1, 7.0, 7.5, 9.0, 10.0, 12.0])
def test_only_builds_that_torch_has_are_named(monkeypatch, driver, capability):
    monkeypatch.setattr(torch.version, "cuda", None)
    remedy = devices._remedy(devices.Gpu("a GPU", driver, capability))
    assert re.search(r"\(cu(126|129|130|132)\)|driver must be 570", remedy)


def test_a_driver_that_does_not_answer(machine):
    machine(None, in_slurm=True)
    Path("nvidia0").touch()
    with pytest.raises(StudyError, match="fix its driver"):
        devices.pick_device("auto")


def test_a_workstation_is_warned_once(machine, caplog):
    machine("NVIDIA GeForce RTX 3060, 550.54, 8.6")
    assert [devices.pick_device("auto").type for _ in range(2)] == ["cpu"] * 2
    assert len(caplog.records) == 1 and "RTX 3060 with driver 550.54" in caplog.text


@pytest.mark.parametrize("in_slurm", [False, True])
def test_with_no_real_gpu_the_cpu_is_the_default(machine, in_slurm, caplog):
    machine(None, in_slurm)
    assert devices.pick_device("auto").type == "cpu" and not caplog.records


@pytest.mark.parametrize(
    ("capability", "kind"), [((7, 0), "cpu"), ((7, 5), "cuda"), ((8, 9), "cuda"), ((13, 0), "cuda")]
)
def test_a_build_without_kernels_for_the_gpu_is_not_usable(machine, monkeypatch, capability, kind):
    machine("Tesla, 580.65, {}.{}".format(*capability))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_90a", "sm_120", "compute_120"])
    assert devices.pick_device("auto").type == kind


@pytest.mark.parametrize(
    ("variable", "setting", "threads"), [("", None, 8), ("3", None, 3), ("4,2", 6, 4), ("64", 5, 5)]
)
def test_the_users_omp_num_threads_caps_the_cores(monkeypatch, variable, setting, threads):
    monkeypatch.setattr(devices.joblib, "cpu_count", lambda: 16)
    monkeypatch.setattr(devices.psutil, "cpu_count", lambda logical: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert devices.allowed_cpus(setting) == threads


def test_sizing_opens_a_context_on_the_first_gpu_alone(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=80))
    monkeypatch.setattr(torch.cuda, "mem_get_info", asked := Mock(return_value=(70, 80)))
    assert devices.free_memory(torch.device("cuda")) == 310
    asked.assert_called_once_with(0)


def test_torchs_own_cache_is_free_and_its_tensors_are_not(monkeypatch):
    """Two GPUs hold 24 each. On the first, others have 1 and torch has reserved 17. Tensors take 2 and 5."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=24))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (24 - 1 - 17, 24))
    monkeypatch.setattr(torch.cuda, "memory_reserved", [17, 9].__getitem__)
    monkeypatch.setattr(torch.cuda, "memory_allocated", [2, 5].__getitem__)
    assert devices.free_memory(torch.device("cuda", 0)) == 21
    assert devices.free_memory(torch.device("cuda")) == 21 + 19


@pytest.mark.parametrize(
    ("capability", "dtype", "named"),
    [
        ((7, 5), torch.float16, {"float32"}),
        ((8, 0), torch.float16, {"bfloat16", "float32"}),
        ((8, 0), torch.bfloat16, set()),
        ((7, 5), torch.float32, set()),
    ],
)
def test_after_an_overflow_only_precisions_with_more_range_on_this_gpu_are_named(monkeypatch, capability, dtype, named):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    net = Mock(parameters=lambda: iter([SimpleNamespace(dtype=dtype, device=torch.device("cuda"))]))
    advice = devices.overflow_advice(net, "Lower gamma.")
    assert set(re.findall(r"b?float\d+", advice)) == named and "ower gamma." in advice


def test_a_gpu_without_bfloat16_is_told_of_float32_too(monkeypatch):
    monkeypatch.setattr(devices, "pick_device", lambda _: torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla T4")
    with pytest.raises(StudyError, match=r"Tesla T4\) lacks.* float16, or to float32 if the model overflows"):
        load_model(LockedModel("org/model", "first", "bfloat16", False), "auto", 1, 0)
