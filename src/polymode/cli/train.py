"""Train a method on an environment."""

from argparse import ArgumentParser, Namespace

import polymode
from polymode.errors import UsageError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("env", metavar="ENV", help="such as hanabi:2 or matrix:game.csv; see `polymode list`")
    add("method", metavar="METHOD", help="such as pg-id or pg-ar")
    add("--steps", metavar="N", help="environment steps (default: set for each pair)")
    add("--seed", metavar="S", help="the seed, or the first of several (default: 0)")
    add("--seeds", metavar="K", help="train K seeds, each into DIR/seed-S")
    add("--out", metavar="DIR", help="the run folder (default: a new one under runs/)")
    add("--config", metavar="FILE", help="settings in TOML, YAML or JSON")
    add(
        "--set",
        metavar="KEY=VALUE",
        nargs="+",
        action="extend",
        default=[],
        help="single settings; `polymode list ENV METHOD` shows them all",
    )
    add("--overwrite", action="store_true", help="replace a run that is already in DIR")
    add("--quiet", action="store_true", help="show no progress")


def run(arguments: Namespace) -> None:
    for pair in arguments.set:
        if "=" not in pair:
            raise UsageError(f"--set takes KEY=VALUE, not {pair!r}.")
    from polymode.report.run_text import describe_runs
    from polymode.training.options import plain_keys, read_options

    overrides = dict(pair.split("=", 1) for pair in arguments.set)
    runs = polymode.train(
        arguments.env,
        arguments.method,
        steps=arguments.steps,
        seed=arguments.seed,
        seeds=arguments.seeds,
        out=arguments.out,
        config=plain_keys(read_options(arguments.config)) | plain_keys(overrides),
        overwrite=arguments.overwrite,
        quiet=arguments.quiet,
    )
    print(describe_runs(runs))
