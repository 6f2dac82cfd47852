"""Loads the source of the guest package. The sandbox has no access to these files."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path


@cache
def load_guest_sources() -> dict[str, str]:
    """Return the source of each module of the guest package `sandbox`, by name: those in `_guest`, and cloudpickle."""
    cloudpickle_spec = find_spec("cloudpickle")
    assert cloudpickle_spec and cloudpickle_spec.origin
    paths = [Path(cloudpickle_spec.origin).with_name("cloudpickle.py")]
    paths += Path(__file__).with_name("_guest").glob("*.py")
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(paths, key=lambda path: path.stem)}
