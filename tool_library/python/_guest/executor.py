"""Executes one step's code in an interpreter that no earlier step has modified."""

import ast
import base64
import builtins
import importlib
import io
import json
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

from . import PREIMPORTED_MODULES, PURE_JOB_PREFIX
from .constant_detection import has_constant_result
from .errors import format_error
from .parser import dedent_code, find_result_variables, parse_code
from .serialization import ValueTooLargeError, encode_value
from .variables import SessionState, restore_session, save_session

MAX_OUTPUT_LENGTH = 1 << 20

_BUILTIN_NAMES = frozenset(vars(builtins))

_send_request: Callable[[str], str]
_builtin_print = print


class _CapturedOutput(io.StringIO):
    sole_value: Any = None
    """The printed value, if `print` was called once with one argument."""

    def write(self, text: str) -> int:
        if self.tell() + len(text) > MAX_OUTPUT_LENGTH:
            # Sent to the host, because the code could catch an exception.
            message = f"The code printed more than {MAX_OUTPUT_LENGTH >> 20} MB. Print only the result."
            _send_request(json.dumps({"error": message}))
        return super().write(text)

    def encode_result(self) -> Any:
        """Return the encoded `sole_value` if it still formats as the captured text, and otherwise that text."""
        text = self.getvalue()
        with suppress(ValueTooLargeError):
            if self.sole_value is not None and text == f"{self.sole_value}\n":
                return encode_value(self.sole_value)
        return text.rstrip("\n")


def _print_and_record(*values: Any, **options: Any) -> None:
    if isinstance(sys.stdout, _CapturedOutput) and options.get("file") in (None, sys.stdout):
        is_sole_output = len(values) == 1 and sys.stdout.tell() == 0
        sys.stdout.sole_value = values[0] if is_sole_output else None
    _builtin_print(*values, **options)


def configure_interpreter() -> None:
    """Add `PREIMPORTED_MODULES` to the built-ins, replace `print`, and remove the limit on integer digits."""
    modules = {name: importlib.import_module(name) for name in PREIMPORTED_MODULES}
    vars(builtins).update(modules, print=_print_and_record)
    with suppress(AttributeError):  # Early releases of Python 3.10 have no such limit.
        sys.set_int_max_str_digits(0)


def decode_message(line: str) -> Any:
    """Decode a line from the host."""
    return pickle.loads(base64.b64decode(line.removeprefix(PURE_JOB_PREFIX)))


def _call_tool(name: str, /, *args: Any, **kwargs: Any) -> Any:
    response = decode_message(_send_request(json.dumps({"call": encode_value([name, args, kwargs])})))
    if "error" in response:
        raise RuntimeError(response["error"])
    return response["value"]


def run_job(job: dict[str, Any], send_request: Callable[[str], str]) -> str:
    """Return the step's final message as JSON. `send_request` sends a message to the host and returns the response."""
    global _send_request
    _send_request = send_request
    main_module = ModuleType("__main__")
    sys.modules["__main__"] = main_module
    code = dedent_code(job["code"])
    session = SessionState()
    try:
        session = restore_session(job["variables"])
        session.steps += 1
        return json.dumps(_execute_step(parse_code(code, _get_filename(session)), job, session))
    except MemoryError:
        return '{"aborted": "out_of_memory"}'
    except BaseException as error:
        return json.dumps({"error": format_error(error, code, _get_filename(session), session.lost)})
    finally:
        vars(main_module).clear()  # Break the cycle between functions and their globals, to free memory at once.


def _get_filename(session: SessionState) -> str:
    """A filename for each step distinguishes its traceback frames from those of earlier steps' functions."""
    return f"<step {session.steps}>"


def _execute_step(tree: ast.Module, job: dict[str, Any], session: SessionState) -> dict[str, Any]:
    if not tree.body:
        return {"error": "There is no code. Write it after [python], such as: print(2 + 3)"}
    namespace = vars(sys.modules["__main__"])
    namespace |= job["references"]
    session.literals.update(job["literals"])
    session.seeded |= "seed" in job["code"]
    is_constant = has_constant_result(tree, session.literals)
    result_variables = find_result_variables(tree, namespace.keys())
    for identifier, tool_name in job["tools"].items():
        if identifier not in _BUILTIN_NAMES:  # Tools are built-ins, so that a variable can shadow one.
            vars(builtins)[identifier] = partial(_call_tool, tool_name)
    output = _CapturedOutput()
    sys.stdin = io.StringIO()
    sys.stdout = output
    value = _evaluate_module(tree, _get_filename(session), namespace)
    pickled_variables = save_session(session)  # Before encoding, which exhausts an iterator.
    if value is not None:
        encoded_value = encode_value(value)
    elif output.tell():
        encoded_value = output.encode_result()
    else:
        encoded_value = _encode_variables(result_variables, namespace)
    return {"value": encoded_value, "is_constant": is_constant, "variables": pickled_variables}


def _evaluate_module(tree: ast.Module, filename: str, namespace: dict[str, Any]) -> Any:
    """Execute `tree` and return the value of its last statement, or None if that has no value."""
    *body, last_statement = tree.body
    result_node = last_statement.value if isinstance(last_statement, ast.Expr | ast.Return) else None
    statements = compile(ast.Module(body, []) if result_node else tree, filename, "exec", dont_inherit=True)
    expression = result_node and compile(ast.Expression(result_node), filename, "eval", dont_inherit=True)
    try:
        exec(statements, namespace)
        return expression and eval(expression, namespace)
    except SystemExit as system_exit:
        if system_exit.code:
            raise
        return None


def _encode_variables(names: list[str] | tuple[str, ...], namespace: dict[str, Any]) -> Any:
    """Encode one variable as its value. Encode several as a tuple if `names` is a tuple, and otherwise as a dict."""
    values = {name: namespace[name] for name in names if name in namespace}
    with suppress(ValueTooLargeError):  # The code did not request this result, so its size is not an error.
        if len(values) > 1:
            return encode_value(tuple(values.values()) if isinstance(names, tuple) else values)
        return encode_value(*values.values()) if values else None
    return None
