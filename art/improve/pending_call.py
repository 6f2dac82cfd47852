"""Edits the arguments of a call that is waiting for approval. The edited call needs approval again."""

from dataclasses import replace

from art.core.concurrency import run_in_thread
from art.core.errors import SetupError
from art.core.result import Result
from art.core.transcript import Call, Segment, Step, Transcript
from art.improve.draft import Draft
from art.project.approvals import PendingApproval
from art.project.migrations import migrate_paused_run
from art.runtime.paused_run import PausedRun
from art.solver import Solver
from art.tools.executor import ApprovalNeeded, ToolExecutor

_AMENDED_FIELDS = ("steps", "program", "pending")


async def amend_pending_call(
    solver: Solver, approval: PendingApproval, argument: str, reasoning: str
) -> PendingApproval:
    """Return `approval` with `argument` in its pending step. The recorded side effects are kept."""
    paused = PausedRun.load(migrate_paused_run(approval.paused), approval.options)
    tools = (await run_in_thread(solver.libraries.get_snapshot)).tools
    *finished_steps, pending_step = paused.transcript.steps[: paused.transcript.pending_step_numbers[0]]
    if pending_step.tool not in tools or not tools[pending_step.tool].approval:
        raise SetupError(f"The pending call is made from inside [{pending_step.tool}], so it cannot be changed here.")
    transcript = Transcript(approval.run["question"], paused.transcript.literal)
    for step in (*finished_steps, Step(pending_step.tool, argument, reasoning=reasoning)):
        transcript.append(Segment("model", "", Call(step.tool, step.argument), reasoning=step.reasoning))
        if step.outcome:
            transcript.append(Segment("tool" if step.tool in tools else "model", step.outcome.text, step.outcome))
    # With no decisions and no approver, this only validates the arguments.
    try:
        outcome = await ToolExecutor(tools, transcript, ledger=replace(paused.ledger, decisions={})).run_open_step()
    except ApprovalNeeded as approval_request:
        steps = tuple(transcript.steps)
        amended = replace(paused, transcript=transcript, key=approval_request.key)
        program = replace(Draft(solver, approval.run["program"]).program, steps=steps).text
        result = Result(
            paused.id,
            transcript.question,
            "needs_approval",
            steps=steps,
            program=program,
            pending=approval_request.call,
        )
        changed_fields = {name: value for name, value in result.to_dict().items() if name in _AMENDED_FIELDS}
        return replace(approval, paused=amended.to_dict(), run=approval.run | changed_fields)
    raise SetupError(outcome.text if outcome.failed else "This run has made that call already.")
