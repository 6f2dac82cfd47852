"""The entry point of the engine's process. It runs llama-server until the parent closes stdin or exits."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

# Programs copy much from the question, which suits n-gram speculative decoding. On a CPU a rejected draft costs as much
# as three tokens, and shorter n-grams match by chance if each digit is a token.
_NGRAM_SIZE = 5
_DRAFT_TOKEN_COUNT = 7


def _start_embedded_server(options: dict[str, Any]) -> tuple[object, str]:
    """Return xllamacpp's server, which runs until it is garbage collected, and its version."""
    import xllamacpp

    parameters = xllamacpp.CommonParams()
    parameters.model.path = options["model"]
    # The defaults would open a loopback port to every user and every web origin.
    parameters.hostnames = [options["socket"]]
    parameters.api_keys = [options["api_key"]]
    parameters.ui = False
    parameters.verbosity = 1
    parameters.warmup = False
    parameters.fit_params = False  # Fitting takes about 1 s, and `n_ctx` is explicit.
    # With mmap, the weights would stay in memory in addition to their repacked copy.
    parameters.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    parameters.n_parallel = options["slots"]
    parameters.n_ctx = options["context"] * options["slots"]
    # kv_cache.py saves prompt states on disk instead.
    parameters.cache_ram_mib = 0
    parameters.slot_save_path = options["state_directory"] + os.sep
    # With flash attention, greedy output often depends on the contents of the KV cache.
    parameters.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    parameters.speculative.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
    parameters.speculative.ngram_simple.size_n = _NGRAM_SIZE
    parameters.speculative.ngram_simple.size_m = _DRAFT_TOKEN_COUNT
    if threads := options["threads"]:
        parameters.cpuparams.n_threads = parameters.cpuparams_batch.n_threads = threads
    return xllamacpp.Server(parameters), xllamacpp.__version__


def _start_external_server(options: dict[str, Any]) -> tuple[object, str]:
    """Start the `engine` setting's executable with the same parameters. Returns the process and its version."""
    import httpx2

    if not (executable := shutil.which(Path(options["executable"]).expanduser())):
        raise SystemExit(f"Setting engine: there is no program '{options['executable']}'. Name a llama-server.")
    flags = {
        "--model": options["model"],
        "--host": options["socket"],
        "--parallel": options["slots"],
        "--ctx-size": options["context"] * options["slots"],
        "--cache-ram": 0,
        "--slot-save-path": options["state_directory"] + os.sep,
        "--flash-attn": "off",
        "--spec-type": "ngram-simple",
        "--spec-ngram-simple-size-n": _NGRAM_SIZE,
        "--spec-ngram-simple-size-m": _DRAFT_TOKEN_COUNT,
        "--threads": options["threads"] or -1,
        "--log-verbosity": 1,
    }
    command = [executable, "--no-webui", "--no-warmup", *(str(part) for flag in flags.items() for part in flag)]
    environment = os.environ | {"LLAMA_API_KEY": options["api_key"]}  # Other users can read a command line.
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, env=environment)
    with httpx2.Client(transport=httpx2.HTTPTransport(uds=options["socket"]), trust_env=False) as client:
        while not (Path(options["socket"]).exists() and client.get("http://engine/health").is_success):
            if server.poll() is not None:
                raise SystemExit(f"Setting engine: {executable} exited with status {server.returncode} at startup.")
            time.sleep(0.02)

    def terminate_with_server() -> None:
        server.wait()
        _terminate_process_group(options)

    threading.Thread(target=terminate_with_server).start()
    return server, f"{executable} {Path(executable).stat().st_mtime_ns}"


def _terminate_process_group(options: dict[str, Any]) -> None:
    """Exit immediately, with any child process. A clean shutdown can hang or crash during generation."""
    shutil.rmtree(Path(options["socket"]).parent, ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGTERM)
    os._exit(0)


def main() -> None:
    options = json.loads(sys.stdin.readline())
    try:
        start_server = _start_external_server if options["executable"] else _start_embedded_server
        _server, version = start_server(options)
        print("\nready", version, sep="\n", flush=True)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        sys.stdin.read()
    except BaseException as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
    finally:
        _terminate_process_group(options)


if __name__ == "__main__":
    main()
