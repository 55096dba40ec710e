"""The reconstruction of SPZ."""

import re
from pathlib import Path

import pytest
import torch
from helpers import method, transcripts
from safetensors.torch import load_file
from studies import jobs_named, make_study, read_results, run_here
from transformers import AutoModel, AutoTokenizer

import da4icl
from da4icl.commands.explain import explain
from da4icl.engine.lock import ModelLock
from da4icl.methods.task import Pretrained, Task
from da4icl.settings import ModelSettings


def test_it_scores_without_noise_holds_its_gate_and_is_marked_everywhere(llama, encoder):
    spz = {"use": "spz", "encoder": str(encoder), "epochs": 25, "patience": 25, "learning_rate": 0.01, "gate": 0.2}
    make_study(llama, 20, methods=[spz, "da4icl"], seeds=1, reference="spz")
    run_here()
    weights = load_file(jobs_named("train")[0].artifact.file("seed-0.safetensors"))
    network, tokenizer = AutoModel.from_pretrained(encoder).eval(), AutoTokenizer.from_pretrained(encoder)
    network.load_state_dict({name.removeprefix("encoder."): value for name, value in weights.items()}, strict=False)
    study = da4icl.load()

    def states(corpus):
        texts = study.transcripts.query("corpus == @corpus")["text"]
        with torch.no_grad():
            return [network(**tokenizer(text, return_tensors="pt")).last_hidden_state[0] for text in texts]

    logits = torch.stack([e.mean(0) for e in states("test")]) @ weights["head.1.weight"].T + weights["head.1.bias"]
    rows = study.predictions.query("method == 'spz'")
    assert list(rows["margin"]) == pytest.approx((logits[:, 1] - logits[:, 0]).tolist(), abs=1e-4)
    gates = [(e @ weights["mediator.weight"].T + weights["mediator.bias"]).sigmoid().mean() for e in states("train")]
    assert read_results("diagnostics")["mean_gate"][0] == pytest.approx(float(sum(gates)) / 20, abs=1e-5)

    for path in Path("results").rglob("*"):
        if path.suffix in (".csv", ".tex", ".txt", ".html") and re.search(r"\bspz\b", text := path.read_text()):
            assert "reconstruction" in text and "(reconstruction) (rec" not in text, path
    assert "SPZ (reconstruction) &" in Path("results/tables/table_8.tex").read_text()
    assert "reconstruction" in explain("q00", name="spz")["note"]
    assert "reconstruction" in da4icl.predict(texts={"a": "the boy"}, method="spz")["note"][0]


def test_noise_is_for_training_alone_and_the_penalty_holds_the_gate(encoder):
    spz, batch = method("spz", encoder=str(encoder), gate=0.2, dropout=0), transcripts("support", 8)
    task = Task(
        ("AD", "HC"), batch, [], pretrained=Pretrained(ModelLock().pin(ModelSettings(name=spz.encoder)), "cpu", 1)
    )
    torch.manual_seed(0)
    learner = spz.learner(task)
    learner.net.train()["encoder"].eval()
    assert not torch.equal(learner.logits(batch), learner.logits(batch))
    optimiser = torch.optim.Adam(learner.net.parameters(), 0.003)
    for _ in range(80):
        optimiser.zero_grad()
        sum(learner.losses(batch)).backward()
        optimiser.step()
    learner.net.eval()
    assert torch.equal(learner.logits(batch), learner.logits(batch))
    assert learner.mean_gate.item() == pytest.approx(0.2, abs=0.05)
