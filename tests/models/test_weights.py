"""Fetching and converting a model, against a hub on loopback."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections import namedtuple
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import gguf
import numpy as np
import pytest
from request_helpers import SMALL_MODEL
from safetensors.numpy import save

from art import SetupError
from art.core.hub import fetch_hub_file
from art.models.local import resource_checks, weights

SHAPE = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
CONVERT = "from art.models.local.weights import resolve_gguf_file; import logging; logging.basicConfig(); "
CONVERT += "logging.getLogger('art').setLevel('INFO'); resolve_gguf_file('owner/tiny', 4)"


@pytest.fixture(scope="module")
def checkpoint():
    files = {
        name: fetch_hub_file(SMALL_MODEL, name).read_bytes() for name in ("tokenizer.json", "tokenizer_config.json")
    }
    config = json.loads(fetch_hub_file(SMALL_MODEL, "config.json").read_text()) | SHAPE | {"num_key_value_heads": 2}
    random = np.random.default_rng(0)
    shards = {"model.embed_tokens.weight": (49152, 64), "model.layers.0.mlp.up_proj.weight": (64, 64)}
    for number, (name, shape) in enumerate(shards.items(), 1):
        files[f"model-{number}-of-2.safetensors"] = save({name: random.normal(size=shape).astype(np.float16)})
    return files | {"config.json": json.dumps(config).encode()}


@pytest.fixture
def hub(checkpoint, tmp_path):
    """A hub that can return an error status, or stall in the middle of a weights file."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self, body=True):
            listing = [
                {"type": "file", "path": name, "size": len(data), "oid": "0"} for name, data in checkpoint.items()
            ]
            data = (
                checkpoint.get(self.path.rpartition("/")[2])
                or json.dumps(listing if "/tree/" in self.path else {}).encode()
            )
            data = data if server.status == 200 else b"{}"
            self.send_response(server.status)
            for name, value in {"Content-Length": len(data), "ETag": hash(data), "X-Repo-Commit": "0" * 40}.items():
                self.send_header(name, value)
            self.end_headers()
            with suppress(ConnectionError):
                if body and server.stalls and self.path.endswith(".safetensors"):
                    self.wfile.write(data[:1000])
                    server.stalled.set()
                    self.rfile.read()
                elif body:
                    self.wfile.write(data)

        def do_HEAD(self):
            self.do_GET(body=False)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status = 200
        server.stalls = False
        server.stalled = threading.Event()
        server.daemon_threads = True
        address = f"http://127.0.0.1:{server.server_port}"
        server.env = {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hub"), "ART_CACHE_DIR": str(tmp_path / "art")}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def list_large_file_suffixes(directory):
    return [path.suffix for path in directory.rglob("*") if path.is_file() and path.stat().st_size > 500]


def start_conversion(hub):
    return subprocess.Popen(
        [sys.executable, "-c", CONVERT], env=os.environ | hub.env, stderr=subprocess.PIPE, text=True
    )


@pytest.mark.parametrize(("signal_number", "leaves_nothing"), [(signal.SIGINT, True), (signal.SIGKILL, False)])
def test_interrupted_conversion_keeps_only_final_file(hub, tmp_path, signal_number, leaves_nothing):
    hub.stalls = True
    with start_conversion(hub) as first:
        assert hub.stalled.wait(30), first.stderr.read()
        first.send_signal(signal_number)
    assert (
        ".gguf" not in list_large_file_suffixes(tmp_path)
        and (list_large_file_suffixes(tmp_path / "art") == []) is leaves_nothing
    )
    hub.stalls = False
    with start_conversion(hub) as second:
        assert "Downloading owner/tiny (0.0 GB) and converting it to 4 bits" in second.stderr.read()
    assert (
        second.returncode,
        list_large_file_suffixes(tmp_path / "art"),
        ".safetensors" in list_large_file_suffixes(tmp_path),
    ) == (0, [".gguf"], False)
    tensors = gguf.GGUFReader(next(tmp_path.rglob("*.gguf"))).tensors
    assert [tensor.tensor_type.name for tensor in tensors] == ["Q8_0", "Q4_0"]


def test_accepts_very_large_hub_timeout(hub, tmp_path):
    hub.env["HF_HUB_ETAG_TIMEOUT"] = "2000000000"
    fetch = "from art.core.hub import fetch_hub_file; fetch_hub_file('owner/tiny', 'tokenizer.json')"
    subprocess.run([sys.executable, "-c", fetch], env=os.environ | hub.env, check=True)
    assert list_large_file_suffixes(tmp_path / "hub")


def test_reports_hub_access_error(hub, run_art):
    hub.status = 403
    process = run_art("solve", "q", "--direct", env=hub.env)
    assert (process.returncode, process.stdout) == (2, "")
    assert "SmolLM3-3B" in process.stderr and "HF_TOKEN" in process.stderr.splitlines()[-1]


@pytest.fixture
def model_directory(checkpoint, write_file, tmp_path, monkeypatch):
    monkeypatch.setenv("ART_CACHE_DIR", str(tmp_path / "art"))
    for name, data in checkpoint.items():
        write_file(f"model/{name}", data)
    return str(tmp_path / "model")


def test_checks_disk_and_memory_before_converting(model_directory, monkeypatch, write_file):
    with monkeypatch.context() as patch:
        patch.setattr(resource_checks.shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
        with pytest.raises(SetupError, match=r"needs .* of disk space.*ART_CACHE_DIR"):
            weights.resolve_gguf_file(model_directory)
    monkeypatch.setattr(resource_checks, "_CGROUP_LIMIT_FILES", [write_file("memory.max", "1000\n")])
    with pytest.raises(SetupError, match=r"needs about .* of memory.*smaller model"):
        weights.resolve_gguf_file(model_directory)


def test_full_disk_leaves_no_partial_file(model_directory, run_art, tmp_path):
    import resource

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, 3_000_000))

    process = run_art("solve", "q", "--direct", "--model", f"local:{model_directory}", preexec_fn=limit_file_size)
    assert (process.returncode, "free some disk space" in process.stderr.splitlines()[-1]) == (2, True)
    assert list_large_file_suffixes(tmp_path / "art") == []


def test_reports_corrupt_weights(model_directory):
    os.truncate(Path(model_directory, "model-1-of-2.safetensors"), 100_000)
    with pytest.raises(SetupError, match="corrupt"):
        weights.resolve_gguf_file(model_directory)


def test_ignores_draft_heads_and_projectors():
    sizes = {"eagle3-m-Q8_0.gguf": 9, "MTP/m-Q8_0.gguf": 5, "mmproj-Q8_0.gguf": 30, "m-F16.gguf": 400}
    shard_sizes = {"m-Q4_K_M-00001-of-00002.gguf": 80, "m-Q4_K_M-00002-of-00002.gguf": 40}
    assert weights._select_gguf_shards("owner/m", None, sizes | shard_sizes) == list(shard_sizes)


@pytest.mark.parametrize(
    ("status", "expected_advice"), [(403, "set HF_TOKEN"), (429, "rate limit"), (503, "unavailable")]
)
def test_failed_download_reports_http_status(hub, status, expected_advice):
    hub.status = status
    code = "import time; time.sleep = lambda seconds: None\n"  # Skips the backoff of the hub's client.
    code += "from art.core.hub import fetch_hub_file; fetch_hub_file('owner/tiny', 'config.json')"
    process = subprocess.run([sys.executable, "-c", code], env=os.environ | hub.env, capture_output=True, text=True)
    message = process.stderr.splitlines()[-1]
    assert f"(status {status})" in message
    assert expected_advice in message
