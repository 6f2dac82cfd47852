"""The flags of `art train`. Their defaults are those of `Recipe`."""

import argparse
from pathlib import Path

from art.cli.job_flags import parse_positive_integer


def add_train_flags(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("file", metavar="FILE", type=Path, help="rows with their right answers")
    add_argument(
        "-o",
        "--output",
        metavar="DIR",
        type=Path,
        required=True,
        help="the output directory for the model and its checkpoints",
    )
    add_argument(
        "--allow-effects", action="store_true", default=None, help="train even if a tool may have side effects"
    )
    add_argument = parser.add_argument_group("training").add_argument
    add_argument(
        "--steps",
        metavar="N",
        type=parse_positive_integer,
        dest="updates",
        help="updates of the model, in all (default 100)",
    )
    add_argument("--questions", metavar="N", type=parse_positive_integer, help="rows for each step (default 4)")
    add_argument(
        "--rollouts", metavar="N", type=parse_positive_integer, help="runs of each row, which are compared (default 6)"
    )
    add_argument("--rank", metavar="N", type=int, help="of the LoRA adapter (default 16); 0 trains all weights")
    add_argument("--learning-rate", metavar="RATE", type=float, help="by default 1e-4, or 1e-6 for all weights")
    add_argument(
        "--kl",
        metavar="WEIGHT",
        type=float,
        help="the weight of the KL divergence from the original model (default 0.04)",
    )
    add_argument(
        "--weights", metavar="W", type=float, nargs=3, help="of the answer, format and tool rewards (default 2 1 1)"
    )
    add_argument("--seed", metavar="N", type=int, help="the random seed for row order and sampling")
    add_argument(
        "--save-every", metavar="N", type=parse_positive_integer, help="steps between checkpoints (default 10)"
    )
