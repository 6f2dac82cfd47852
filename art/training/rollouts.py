"""Rollouts for TRL's GRPO trainer: runs of the runtime's loop, whose responses are sampled in batches."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Self

from art.batch.record import Record
from art.batch.rows import Row
from art.core.concurrency import submit_coroutine
from art.core.transcript import Answer, Transcript
from art.evaluation.few_shot import build_hide_option
from art.models.profiles import EMBEDDED
from art.runtime.request import Options, check_question
from art.runtime.voting import reject_side_effects
from art.solver import Solver
from art.training.policy import Policy


@dataclass(frozen=True)
class Rollout:
    """The outcome of one run. Reward functions receive a list of these as `rollouts`."""

    record: Record
    has_answer: bool
    """Whether the program ends in an answer, even one that the loop rejected."""
    was_corrected: bool
    """Whether the loop sent a correction, such as for a missing step, a repeated step or an invalid answer."""

    @property
    def is_well_formed(self) -> bool:
        return self.has_answer and not self.was_corrected

    @classmethod
    async def generate(cls, solver: Solver, transcript: Transcript, options: Options) -> Self:
        """Run `transcript` to its end. The prompt excludes any demonstration with the same question."""
        run_options = options | build_hide_option(Row(transcript.question)) | Options(samples=1, fallback=False)
        result = await solver.acontinue_transcript(transcript, **run_options)
        return cls(
            Record.from_result(result, solver.settings.model_steps),
            has_answer=any(isinstance(segment.meaning, Answer) for segment in transcript.segments[-1:]),
            was_corrected=any(segment.author == "user" for segment in transcript.segments),
        )


def rollout_function(
    solver: Solver,
    options: Options | None = None,
    concurrency: int | None = None,
    contexts_by_question: Mapping[str, Any] | None = None,
) -> Callable[[list[str], Any], dict[str, Any]]:
    """Create a `rollout_func` for `GRPOTrainer`, whose prompts are questions.

    `solver` provides the notation, demonstrations and tools. The trainer provides the model, the sampling parameters
    and `max_completion_length`, the limit on generated tokens per run. `concurrency` limits the batch size.
    `contexts_by_question` replaces the `context` of `options` for some questions.
    """
    snapshot = solver.libraries.get_snapshot()
    if not solver.settings.allow_effects:
        reject_side_effects(snapshot.tools)

    def start_run(policy: Policy, max_tokens: int) -> Future[Rollout]:
        # A run waits for the other runs of its batch, so it has no time limit. Tool timeouts still apply.
        policy_solver = solver.create_variant(
            snapshot, policy, max_tokens=max_tokens, max_seconds=math.inf, reuse=False
        )
        run_options = options or Options()
        if (user_context := (contexts_by_question or {}).get(policy.transcript.question)) is not None:
            run_options = run_options | Options(context=user_context)
        run = submit_coroutine(Rollout.generate(policy_solver, policy.transcript, run_options))
        run.add_done_callback(lambda _: policy.token_requests.put(None))
        return run

    def run_batch(policies: Sequence[Policy], trainer: Any) -> list[Rollout]:
        runs = [start_run(policy, trainer.max_completion_length) for policy in policies]
        try:
            while requests := {policy: future for policy in policies if (future := policy.token_requests.get())}:
                _sample_responses(requests, trainer)
                policies = list(requests)
            return [run.result() for run in runs]
        finally:
            for run in runs:
                run.cancel()

    def generate_rollouts(prompts: list[str], trainer: Any) -> dict[str, Any]:
        context = solver.settings.context or EMBEDDED.context
        batch_size = concurrency or len(prompts)
        policies = [
            Policy(Transcript(check_question(prompt, {})), trainer.processing_class, trainer.eos_token_ids, context)
            for prompt in prompts
        ]
        batches = [policies[start : start + batch_size] for start in range(0, len(policies), batch_size)]
        rollouts = [rollout for batch in batches for rollout in run_batch(batch, trainer)]
        samples = [policy.build_training_sample() for policy in policies]
        columns = {name: [sample[name] for sample in samples] for name in samples[0]}
        # TRL needs log-probabilities only if another engine did the sampling.
        return columns | {"logprobs": None, "rollouts": rollouts}

    return generate_rollouts


def _sample_responses(initial_requests: dict[Policy, Future[int]], trainer: Any) -> None:
    """Call `generate` once for the batch. Each row continues until its policy stops requesting tokens."""
    import torch
    from trl.models import unwrap_model_for_generation

    requests: dict[Policy, Future[int] | None] = dict(initial_requests)

    def deliver_tokens(sequences: Any, scores: Any, **_: Any) -> Any:
        for (policy, future), token in zip(requests.items(), sequences[:, -1].tolist(), strict=True):
            if future:
                future.set_result(token)
                requests[policy] = policy.token_requests.get()
        return torch.tensor([future is None for future in requests.values()], device=sequences.device)

    contexts = {"input_ids": [policy.turn.prompt_tokens for policy in requests]}
    inputs = trainer.processing_class.pad(contexts, padding_side="left", return_tensors="pt")
    accelerator = trainer.accelerator
    with unwrap_model_for_generation(trainer.model_wrapped, accelerator) as model, accelerator.autocast():
        model.generate(
            **inputs.to(model.device), generation_config=trainer.generation_config, stopping_criteria=[deliver_tokens]
        )
