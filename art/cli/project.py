"""`art init` and `art trust`."""

from argparse import Namespace

from art.cli.console import Console
from art.core.errors import SetupError
from art.core.filesystem import get_shipped_directory
from art.project.settings import FILE_NAME
from art.project.trust import (
    TASK_DIRECTORY,
    TOOL_DIRECTORY,
    find_nearest_project,
    initialize_project,
    revoke_trust,
    trust_project,
)


def create_project(arguments: Namespace, console: Console) -> int:
    directory = arguments.directory
    if (directory / TASK_DIRECTORY).resolve() == get_shipped_directory(TASK_DIRECTORY).resolve():
        raise SetupError(
            "This directory has ART's shipped libraries. Create a project elsewhere: art init ../my-project"
        )
    for path in initialize_project(directory):
        console.print_result(f"Created {path}")
    console.print_result(f"The project in {directory.resolve()} is trusted.")
    console.print_result(f"Put demonstrations in {TASK_DIRECTORY}/NAME.art and tools in {TOOL_DIRECTORY}/NAME.py.")
    return 0


def set_project_trust(arguments: Namespace, console: Console) -> int:
    directory = arguments.directory or find_nearest_project()
    if directory is None or not (arguments.revoke or (directory / FILE_NAME).is_file()):
        raise SetupError(f"There is no {FILE_NAME} in {directory or 'this directory'}: 'art init' creates a project.")
    if arguments.revoke:
        revoke_trust(directory)
    else:
        trust_project(directory)
    console.print_result(f"The project in {directory.resolve()} is {'not trusted' if arguments.revoke else 'trusted'}.")
    return 0
