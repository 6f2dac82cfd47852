"""Builds the bubblewrap command that isolates this installation's Python interpreter."""

import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

from art import SetupError

from ._cpython import CPythonSandbox

_ISOLATION_FLAGS = (
    "--unshare-all --unshare-user --disable-userns --die-with-parent --new-session --clearenv --cap-drop ALL"
)
_SYSTEM_LIBRARY_DIRECTORIES = ("/usr/lib", "/usr/lib64", "/lib", "/lib64")
_SETUP_HINT = 'Install bubblewrap 0.8 or later, set tools.python.command to a container, or remove runtime = "cpython".'


def create_bubblewrap_sandbox(timeout_seconds: float, memory_mb: int, private_paths: list[Path]) -> CPythonSandbox:
    """Expose only the interpreter and its libraries. Raises SetupError if bubblewrap is missing or fails."""
    bwrap = shutil.which("bwrap")
    if not bwrap:
        raise SetupError(f"Setting tools.python.runtime: bubblewrap (bwrap) was not found. {_SETUP_HINT}")
    executable = Path(sys.executable).resolve()
    library_directory = Path(sys.base_prefix, "lib").resolve()
    site_directories = [Path(directory).resolve() for directory in site.getsitepackages()]
    # Mount library directories only: a project may be in /usr/src, or be the root of its virtual environment.
    visible_paths = [executable, library_directory, *site_directories, *map(Path, _SYSTEM_LIBRARY_DIRECTORIES)]
    command = [
        bwrap, *_ISOLATION_FLAGS.split(), "--size", str(64 << 20), "--tmpfs", "/tmp",
        *_build_mount_arguments(visible_paths, private_paths),
        "--dev-bind", "/dev/null", "/dev/null", "--dev-bind", "/dev/urandom", "/dev/urandom",
        *_build_time_zone_arguments(),
        "--remount-ro", "/", "--chdir", "/tmp", "--setenv", "LD_LIBRARY_PATH", str(library_directory),
        str(executable), "-I", "-S", "-X", "utf8",
    ]  # fmt: skip
    probe = subprocess.run([*command, "-c", ""], capture_output=True, text=True, errors="replace", env={})
    if probe.returncode:
        raise SetupError(f"Setting tools.python.runtime: bubblewrap failed ({probe.stderr.strip()}). {_SETUP_HINT}")
    return CPythonSandbox(
        timeout_seconds=timeout_seconds,
        memory_mb=memory_mb,
        command=command,
        environment={},
        module_paths=[str(directory) for directory in site_directories],
    )


def _build_time_zone_arguments() -> list[str]:
    """Expose the files and the variable from which the C library determines local time."""
    arguments = []
    for path in ("/usr/share/zoneinfo", "/etc/localtime"):
        arguments += ["--ro-bind-try", path, path]
    if "TZ" in os.environ:
        arguments += ["--setenv", "TZ", os.environ["TZ"]]
    return arguments


def _build_mount_arguments(visible_paths: list[Path], private_paths: list[Path]) -> list[str]:
    """Bind each of `visible_paths` read-only, and mask each of `private_paths` that is inside one."""
    private_paths = [path.resolve() for path in private_paths if path.exists()]
    mounts: dict[Path, list[str]] = {}
    remount_arguments = []
    for visible_path in filter(Path.exists, visible_paths):
        mounts[visible_path] = ["--ro-bind", str(visible_path), str(visible_path)]
        for private_path in private_paths:
            if visible_path.resolve() in private_path.parents:
                mount_point = visible_path / private_path.relative_to(visible_path.resolve())
                mask = ["--tmpfs"] if private_path.is_dir() else ["--ro-bind", "/dev/null"]
                mounts.setdefault(mount_point, [*mask, str(mount_point)])
                remount_arguments += ["--remount-ro", str(mount_point)]
    # Mount parents first, so that a virtual environment inside a masked project is visible.
    return [argument for path in sorted(mounts) for argument in mounts[path]] + remount_arguments
