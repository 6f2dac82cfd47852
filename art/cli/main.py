"""The entry point: parse the command line, run one command, and convert errors to a message and an exit code."""

import io
import os
import re
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from art.cli.parser import build_parser
from art.core.errors import ArtError

EXIT_USAGE = 2
EXIT_INTERRUPTED = 130

_NEEDS_WSL = "ART does not run on native Windows and needs WSL. Run 'wsl --install', then install ART inside WSL."


def run_command(argv: Sequence[str]) -> int:
    """Run the command that `argv` names, and return its exit code."""
    if sys.platform.startswith("win"):
        print(f"art: {_NEEDS_WSL}", file=sys.stderr)
        return EXIT_USAGE
    parser = build_parser()
    arguments = _parse_arguments(parser, argv)
    if arguments.command is None:
        parser.print_help()
        return EXIT_USAGE
    try:
        from art.cli.console import Console

        module_name, _, function_name = arguments.command.partition(":")
        with Console() as console:
            handler = getattr(import_module(f"art.cli.{module_name}"), function_name)
            return int(handler(arguments, console))
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return EXIT_INTERRUPTED
    except BrokenPipeError:  # The reader of standard output, such as `head`, has closed it.
        return 0
    except Exception as error:
        if arguments.debug:
            raise
        _print_error(error)
        return EXIT_USAGE


def _parse_arguments(parser: ArgumentParser, argv: Sequence[str]) -> Namespace:
    """Parse `argv`, and restore the positional words that argparse rejects.

    Those are words that look like a flag, such as `-5+3`, and words that follow a flag.
    """
    arguments, unrecognized = parser.parse_known_args(argv)
    if not unrecognized:
        return arguments
    if not hasattr(arguments, "words") or any(re.match(r"--\w", word) for word in unrecognized):
        parser.error(f"unrecognized arguments: {' '.join(unrecognized)}")
    arguments.words = _sort_by_position([*arguments.words, *unrecognized], argv)
    return arguments


def _sort_by_position(words: list[str], argv: Sequence[str]) -> list[str]:
    sorted_words = []
    for word in argv:
        if word in words:
            words.remove(word)
            sorted_words.append(word)
    return sorted_words


def _print_error(error: Exception) -> None:
    from art.cli.console import escape_control_characters

    is_expected = isinstance(error, ArtError | OSError)
    message = str(error) if is_expected else f"{type(error).__name__}: {error} (--debug shows the traceback)"
    print(f"art: {escape_control_characters(message)}", file=sys.stderr)


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    received_signals: list[int] = []

    def raise_interrupt(signal_number: int, frame: object) -> None:
        received_signals.append(signal_number)
        raise KeyboardInterrupt

    # Handling SIGTERM like Ctrl-C lets a command save its work and delete its copies of the user's data.
    signal.signal(signal.SIGTERM, raise_interrupt)
    exit_code = run_command(sys.argv[1:])
    # A normal exit would wait for threads that a tool left running, and is slow to unload native libraries.
    import atexit

    atexit._run_exitfuncs()
    sys.stderr.flush()
    if received_signals:  # The sender expects the exit status to show the signal.
        signal.signal(received_signals[0], signal.SIG_DFL)
        signal.raise_signal(received_signals[0])
    os._exit(exit_code)
