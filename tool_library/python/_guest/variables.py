"""Persists a run's variables between steps, as a pickle that is loaded only inside a sandbox."""

import base64
import decimal
import functools
import io
import pickle
import random
import sys
from dataclasses import dataclass, field
from typing import Any, cast

from .cloudpickle import Pickler  # type: ignore[import-untyped]

MAX_PICKLE_BYTES = 16 << 20

_CachedFunction = type(functools.cache(len))
_RENAMED_GLOBALS = {
    ("sandbox.variables", "Memory"): ("sandbox.variables", "SessionState"),
    ("sandbox.variables", "_namespace"): ("sandbox.variables", "_get_namespace"),
    ("sandbox.variables", "_cached"): ("sandbox.variables", "_restore_cached_function"),
    ("sandbox.step", "_noting_print"): ("sandbox.executor", "_print_and_record"),
    ("sandbox.step", "_call_tool"): ("sandbox.executor", "_call_tool"),
}
"""Maps the (module, name) pairs in the pickles of runs that an earlier version paused to their current values."""


@dataclass
class SessionState:
    """The state that persists between steps in addition to the variables. Paused runs store the field names."""

    steps: int = 0
    seeded: bool = False
    """Whether a step may have seeded `random`, whose state must then persist."""
    literals: set[str] = field(default_factory=set)
    """The names of variables that hold only literals."""
    lost: set[str] = field(default_factory=set)
    """The names of variables that could not be pickled."""


def restore_session(saved_session: str) -> SessionState:
    """Restore the variables, decimal context, recursion limit and random state from `save_session`'s result."""
    if not saved_session:
        return SessionState()
    session, names, pickled_variables, decimal_context, recursion_limit, random_state = _unpickle_value(
        base64.b64decode(saved_session)
    )
    decimal.setcontext(decimal_context)
    sys.setrecursionlimit(recursion_limit)
    if random_state:
        random.setstate(random_state)
    try:
        _get_namespace().update(_unpickle_value(pickled_variables))
    except Exception:
        session.lost.update(names)
    return cast(SessionState, session)


def save_session(session: SessionState) -> str:
    """Serialize `session` and the variables. Those that cannot be pickled are deleted and added to `session.lost`."""
    namespace = _get_namespace()
    variables = {name: value for name, value in namespace.items() if not name.startswith("__")}
    if not variables and not session.lost:
        return ""
    if (pickled_variables := _pickle_value(variables)) is None:
        # Test functions last, because a function's pickle includes the globals that it uses.
        for name in sorted(variables, key=lambda name: callable(variables[name])):
            if _pickle_value(variables[name]) is None:
                del variables[name], namespace[name]
                session.lost.add(name)
        if (pickled_variables := _pickle_value(variables)) is None:
            session.lost.update(variables)
            pickled_variables = pickle.dumps({})
    random_state = random.getstate() if session.seeded else None
    state = (session, list(variables), pickled_variables, decimal.getcontext(), sys.getrecursionlimit(), random_state)
    return base64.b64encode(pickle.dumps(state)).decode()


def _get_namespace() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def _pickle_value(value: Any) -> bytes | None:
    """Return None if `value` cannot be pickled or its pickle exceeds `MAX_PICKLE_BYTES`."""
    buffer = _BoundedBuffer()
    pickler = _Pickler(buffer)
    pickler.globals_ref[id(_get_namespace())] = _NamespaceReference()
    try:
        pickler.dump(value)
    except Exception:
        return None
    return buffer.getvalue()


def _unpickle_value(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()


class _BoundedBuffer(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > MAX_PICKLE_BYTES:
            raise OverflowError
        return super().write(data)


class _NamespaceReference:
    """Unpickles as the next step's namespace. By default, cloudpickle gives functions a private copy of it."""

    def __reduce__(self) -> Any:
        return _get_namespace, ()


class _Pickler(Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if type(value) is _CachedFunction and value.__module__ == "__main__":
            return _restore_cached_function, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(*_RENAMED_GLOBALS.get((module, name), (module, name)))


def _restore_cached_function(function: Any, cache_parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**cache_parameters)(function)
