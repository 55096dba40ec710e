"""Models without weights, in a folder and on a stand-in for the hub."""

import json
import shutil
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import pytest
from studies import command, invoke, make_study

from da4icl import StudyError

COMMIT = "a" * 40
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:3c\nsize 158208\n"
INDEX = json.dumps({"weight_map": {"a": "model-1-of-2.safetensors", "b": "model-2-of-2.safetensors"}})


def lose_a_part(weights):
    weights.rename(weights.with_name("model-1-of-2.safetensors"))
    weights.with_name("model.safetensors.index.json").write_text(INDEX)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (Path.unlink, "model.safetensors is missing"),
        (lambda weights: weights.write_bytes(POINTER), "model.safetensors is only a Git LFS pointer"),
        (lambda weights: weights.write_bytes(weights.read_bytes()[:-100]), "model.safetensors is cut short"),
        (lose_a_part, "model-2-of-2.safetensors is missing"),
    ],
)
def test_check_and_fetch_refuse_a_folder_without_whole_weights(llama, damage, message):
    damage(shutil.copytree(llama, Path("model")) / "model.safetensors")
    make_study("model")
    shown = invoke("check")
    assert shown.exit_code == 1 and message in shown.stdout
    with pytest.raises(StudyError, match=message):
        invoke("fetch")


@pytest.fixture
def hub(llama, tmp_path):
    """Serves the tiny model as org/model on this machine, and keeps each request's user agent."""
    state = SimpleNamespace(files={file.name: file.read_bytes() for file in llama.iterdir()}, refusal="", agents=[])

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            path = self.path.partition("?")[0]
            if state.refusal:
                return 403, b""
            if "/tree/" in path:
                files = state.files.items()
                tree = [{"type": "file", "path": n, "size": len(b), "oid": sha1(b).hexdigest()} for n, b in files]
                return 200, json.dumps(tree).encode()
            if path.startswith("/api/"):
                siblings = [{"rfilename": name} for name in state.files]
                return 200, json.dumps({"id": "org/model", "sha": COMMIT, "siblings": siblings}).encode()
            return 200, state.files[Path(path).name]

        def do_HEAD(self):
            state.agents.append(self.headers["User-Agent"])
            status, body = self.answer()
            self.send_response(status)
            headers = {"X-Repo-Commit": COMMIT, "ETag": sha1(body).hexdigest(), "Content-Length": len(body)}
            for name, value in (headers | {"X-Error-Message": state.refusal}).items():
                self.send_header(name, value)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        state.env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "home"),
            "HF_HUB_CACHE": str(tmp_path / "home/hub"),
            "no_proxy": "127.0.0.1",
            **dict.fromkeys(("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "DISABLE_TELEMETRY", "HF_TOKEN"), ""),
        }
        make_study("org/model")
        yield state
        server.shutdown()


def test_the_hubs_reason_for_a_403_is_shown(hub):
    hub.refusal = "Please enable access to public gated repositories in your fine-grained token settings."
    assert hub.refusal in command("da4icl", "fetch", env=hub.env, ok=False).stderr


def test_fetch_ends_well_only_with_the_weights_and_sends_no_telemetry(hub):
    weights = hub.files.pop("model.safetensors")
    assert "org/model has no weights" in command("da4icl", "fetch", env=hub.env, ok=False).stderr
    offline = hub.env | {"HF_HUB_OFFLINE": "1"}
    assert "weights" in command("da4icl", "fetch", env=offline, ok=False).stderr
    shutil.rmtree("home")
    hub.files["model.safetensors"] = weights
    command("da4icl", "fetch", env=hub.env)
    assert next(Path("home").rglob("model.safetensors")).read_bytes() == weights
    assert hub.agents and not any("torch" in agent for agent in hub.agents)
