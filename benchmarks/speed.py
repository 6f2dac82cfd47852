"""Every measurement of docs/speed.md, with ART's ratios to its peers: python benchmarks/speed.py DATA OUT [PART...]"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import features
import scale
from peers import overhead, processes, real_model

BENCHMARK_DIRECTORY = Path(__file__).absolute().parent
PARTS = ["overhead", *real_model.SETS, "scale", "features", "startup"]


def run_part(part: str, arguments: argparse.Namespace) -> None:
    output_directory = arguments.out
    match part:
        case "overhead":
            processes.install_peers(output_directory)
            overhead.measure_overhead(output_directory)
        case _ if part in real_model.SETS:
            processes.install_peers(output_directory)
            real_model.compare_frameworks(part, arguments)
        case "scale":
            scale.measure_scaling(output_directory)
        case "features":
            features.measure_features(output_directory)
        case "startup":
            subprocess.run([sys.executable, BENCHMARK_DIRECTORY / f"{part}.py"], check=True)


def parse_absolute_path(path: str) -> Path:
    return Path(path).absolute()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=parse_absolute_path, help="a directory with the public sets in dev/, train/ and corpora/"
    )
    parser.add_argument("out", type=parse_absolute_path, help="a directory for the peers' environment and answers")
    parser.add_argument("parts", nargs="*", metavar="part", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--rows", type=int, default=30, help="for the real model")
    parser.add_argument("--peer", action="append", choices=processes.PEERS, help="for the real model; by default all")
    parser.add_argument("--url", default="http://127.0.0.1:9931/v1", help="of your llama-server, run with --metrics")
    parser.add_argument("--tools", type=parse_absolute_path, help="for retail: the file whose TOOLS are the shop's API")
    parser.add_argument("--tasks", type=parse_absolute_path, help="for retail: the directory of its demonstrations")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part '{min(unknown)}': choose from {', '.join(PARTS)}")
    if "retail" in (arguments.parts or PARTS) and not (arguments.tools and arguments.tasks):
        parser.error("the part 'retail' needs --tools and --tasks")
    output_directory = arguments.out
    output_directory.mkdir(parents=True, exist_ok=True)
    os.chdir(output_directory)
    # Every process gets cached bytecode, as an installed package has, and no run goes into the user's log.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ |= {
        "PYTHONPYCACHEPREFIX": str(output_directory / "bytecode"),
        "ART_DATA_DIR": str(output_directory / "art"),
    }
    for part in arguments.parts or PARTS:
        print(f"\n## {part}\n", flush=True)
        run_part(part, arguments)


if __name__ == "__main__":
    main()
