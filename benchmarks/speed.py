"""Our speed beside the peers'. `make benchmark` installs the peers and runs every part.

python -m benchmarks.speed PART...
"""

import argparse

from benchmarks import cores, races, rivals
from benchmarks.stepping import stepping
from benchmarks.throughput import throughput

PARTS = {
    "stepping": lambda args: stepping(args.envs),
    "throughput": lambda args: throughput(args.envs),
    "defaults": lambda args: races.defaults(args.envs, args.seeds),
    "batches": lambda args: races.batches(args.envs, args.methods),
    "start": lambda args: races.start(args.envs, args.seeds),
    "scores": lambda args: races.scores(args.envs, args.methods, args.seeds, args.set),
    "rivals": lambda args: rivals.scores(args.envs, args.methods, args.seeds),
    "equal": lambda args: rivals.equal(args.envs),
    "cores": lambda args: cores.cores(args.envs),
    "seeds": lambda args: cores.seeds(args.envs),
    "growth": lambda _: races.growth(),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=["all", *PARTS])
    parser.add_argument("--envs", nargs="+", default=[], metavar="ENV")
    parser.add_argument("--seeds", type=int, default=1, help="for races; or else repeats")
    parser.add_argument("--methods", nargs="+", default=[], help="for batches, scores and rivals")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="for scores")
    args = parser.parse_args()
    parts = list(PARTS) if "all" in args.parts else args.parts
    if "all" in args.parts and not rivals.BASELINES.exists():
        print("Leaving out rivals and equal: set JAXMARL to a checkout of JaxMARL to run them.")
        parts = [part for part in parts if part not in ("rivals", "equal")]
    for part in parts:
        PARTS[part](args)


if __name__ == "__main__":
    main()
