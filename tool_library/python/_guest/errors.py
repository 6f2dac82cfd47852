"""Formats an exception from a step's code for the model."""

import re
import traceback
from collections.abc import Container

from .serialization import ValueTooLargeError
from .variables import MAX_PICKLE_BYTES

_HINTS: dict[type, str] = {
    EOFError: "The question is #input.",
    FileNotFoundError: "The code has no files.",
    ModuleNotFoundError: "Use the standard library.",
}


def format_error(error: BaseException, code: str, filename: str, lost_variables: Container[str]) -> str:
    """Return the exception's message, the innermost line of `code` in its traceback, and a hint if one applies."""
    if isinstance(error, ValueTooLargeError):
        return "The value is too large to pass on. Give a count, a sum or a slice of it."
    if isinstance(error, ModuleNotFoundError):
        error.name = None  # To suggest another name, Python would search the module path, which WebAssembly lacks.
    exception = traceback.TracebackException(type(error), error, error.__traceback__, lookup_lines=False)
    message = " ".join(line.strip() for line in exception.format_exception_only() if not line.startswith(" "))[:350]
    line_numbers = [frame.lineno for frame in exception.stack if frame.filename == filename]
    if isinstance(error, SyntaxError) and error.filename == filename:
        line_numbers.append(error.lineno)
    line_number = line_numbers[-1] if line_numbers else None
    line = "".join(code.split("\n")[line_number - 1 : line_number]).strip() if line_number else ""
    hint = _HINTS.get(type(error))
    if isinstance(error, SyntaxError) and re.search(r"\{#\w", line):
        hint = "A reference does not work inside quotes: write x = #1 first."
    if isinstance(error, NameError) and error.name in lost_variables:
        hint = f"Generators and values over {MAX_PICKLE_BYTES >> 20} MB are not kept between steps: compute it again."
    if line:
        message += f" (line {line_number}: {line[:120]})"
    return f"{message}. {hint}" if hint else message
