"""Training hyperparameters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from art.core.errors import SetupError


@dataclass(frozen=True)
class Recipe:
    """Each field is a flag of `art train`. The number of rollouts and the weights are those of the ARTIST paper."""

    steps: int = 100
    questions: int = 4
    """The number of questions per step and process."""
    rollouts: int = 6
    """The number of rollouts per question."""
    rank: int = 16
    """The rank of the LoRA adapter. With 0, all weights are trained."""
    learning_rate: float | None = None
    kl: float = 0.04
    """The coefficient of the KL penalty against the reference model."""
    weights: Sequence[float] = (2.0, 1.0, 1.0)
    """The weights of the answer, format and tool rewards."""
    seed: int = 0
    save_every: int = 10

    def __post_init__(self) -> None:
        if self.rollouts < 2:
            raise SetupError("--rollouts must be 2 or more: GRPO learns from the differences between their rewards.")
        if not 0 < self.effective_learning_rate < 1:
            raise SetupError("--learning-rate must be between 0 and 1, as in 1e-4.")
        if not all(0 <= number < math.inf for number in (self.rank, self.kl, self.seed, *self.weights)):
            raise SetupError("--rank, --kl, --seed and --weights take numbers of 0 or more.")
        if len(self.weights) != 3 or not any(self.weights):
            raise SetupError("--weights takes three numbers, which are not all 0.")

    @property
    def effective_learning_rate(self) -> float:
        if self.learning_rate is not None:
            return self.learning_rate
        return 1e-4 if self.rank else 1e-6
