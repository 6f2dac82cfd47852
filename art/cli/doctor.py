"""`art doctor`: test the model, the embedder and the sandbox, and name the settings to change."""

import shutil
import tempfile
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from art.cli.arguments import create_solver
from art.cli.console import Console
from art.core.concurrency import run_sync
from art.core.errors import ArtError
from art.core.transcript import Outcome
from art.models.capability_probes import Finding, ProbeOutcome, run_probes
from art.runtime.notation_selection import select_notation
from art.solver import Solver
from art.tools.executor import run_single_tool

_PROBE_QUESTIONS = ["What is 3 plus 4?", "Add 5 and 6.", "Who painted the ceiling of the chapel?"]
_CPU_INFO_PATH = Path("/proc/cpuinfo")


def run_doctor(arguments: Namespace, console: Console) -> int:
    findings: list[Finding] = []

    def report_finding(finding: Finding) -> None:
        findings.append(finding)
        if not arguments.json:
            console.print_result(f"{finding.state:<8} {finding.check:<11} {finding.detail}")

    async def probe_model(solver: Solver) -> None:
        async for finding in run_probes(solver.settings):
            report_finding(finding)

    with create_solver(arguments, cache_responses=False, direct=False, reuse=False) as solver:
        report_finding(_run_check("embedder", _check_embedder, solver))
        report_finding(_run_check("sandbox", _check_sandbox, solver))
        run_sync(probe_model(solver))
        if solver.model.name.startswith("local:") and not solver.settings.engine:
            report_finding(_run_check("engine", _check_engine, solver))
        if not any(finding.state == "problem" and finding.check in ("embedder", "model") for finding in findings):
            report_finding(_run_check("program", _check_program, solver))
    if arguments.json:
        console.print_json([vars(finding) for finding in findings])
    return 1 if any(finding.state == "problem" for finding in findings) else 0


def _run_check(name: str, check: Callable[[Solver], ProbeOutcome], solver: Solver) -> Finding:
    try:
        return Finding(name, *check(solver))
    except (ArtError, OSError) as error:
        return Finding(name, "problem", str(error))


def _check_embedder(solver: Solver) -> ProbeOutcome:
    question, similar, unrelated = solver.embedder.embed(_PROBE_QUESTIONS)
    if question @ similar > question @ unrelated:
        return "ok", f"Similar questions get similar vectors, of {len(question)} dimensions."
    return "problem", "Similar questions do not get similar vectors: choose another 'embedder'."


def _check_sandbox(solver: Solver) -> ProbeOutcome:
    python_tool = solver.libraries.get_snapshot().tools.get("python")
    if not (python_tool and python_tool.is_replayable):
        return "note", "The shipped python tool is disabled."

    def run_code(code: str) -> Outcome:
        return run_sync(run_single_tool({python_tool.name: python_tool}, python_tool.name, code))

    if (product := run_code("6 * 7")).text != "42":
        return "problem", f"The python tool does not work: {product.text}"
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "probe.txt")
        path.write_text("outside", encoding="utf-8")
        if run_code(f"open({str(path)!r}).read()").text == "outside":
            return "problem", "The model's code can read this machine's files: check tools.python.command."
    return "ok", "Python runs, and could not read a file of this machine."


def _check_engine(_: Solver) -> ProbeOutcome:
    advice = "Set 'engine' to a llama-server that is built for it."
    if shutil.which("nvidia-smi"):
        return "note", f"This machine has a GPU, which the embedded engine does not use. {advice}"
    if _CPU_INFO_PATH.exists() and "avx512f" in _CPU_INFO_PATH.read_text(encoding="utf-8"):
        return "note", f"This processor has AVX-512, which makes prompt processing about twice as fast. {advice}"
    return "ok", "No NVIDIA GPU or AVX-512 was found, so a custom build would gain little."


def _check_program(solver: Solver) -> ProbeOutcome:
    if "calc" not in solver.libraries.get_snapshot().tools:
        return "note", "Skipped, because the calc tool is disabled."
    result = solver.solve("What is 317 * 41?", allow_tools=["calc"], samples=1, fallback=False)
    notation = select_notation(solver.settings, solver.model)
    if result.answer_source == "tool" and any(step.result == "12997" for step in result.steps):
        return "ok", f"The model called calc in the {notation} notation."
    reason = result.reason or "It answered without the tool."
    return (
        "problem",
        f"A calc call failed in the {notation} notation. {reason} Try another notation, resume_by or model.",
    )
