"""ARTIST's reinforcement learning, on TRL's GRPO trainer. It needs the `train` extra."""

from art.training.config import Recipe as Recipe
from art.training.job import Training as Training
from art.training.rewards import answer_reward as answer_reward
from art.training.rewards import format_reward as format_reward
from art.training.rewards import tool_reward as tool_reward
from art.training.rollouts import rollout_function as rollout_function
