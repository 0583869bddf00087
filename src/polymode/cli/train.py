"""Train a method on an environment."""

from argparse import ArgumentParser, Namespace

import polymode
from polymode.cli.arguments import add_code, add_devices, add_set, consent, joined_hosts


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_task(parser)
    add("method", metavar="METHOD", help="such as pg-id or pg-ar, or your own FILE.py:CLASS")
    add(
        "--partners",
        metavar="RUN",
        nargs="+",
        action="extend",
        help="learn a best response to these",
    )
    add_training(parser)


def add_task(parser: ArgumentParser) -> None:
    about = "such as hanabi:2 or matrix:game.csv; see `polymode list`"
    parser.add_argument("env", metavar="ENV", help=about)


def add_training(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--steps", metavar="N", help="environment steps (default: set for each pair)")
    add("--seed", metavar="S", help="the seed, or the first of several (default: 0)")
    add("--seeds", metavar="K", help="train K seeds, each into DIR/seed-S")
    add("--jobs", metavar="N", help="seeds at once (default: one a core)")
    add("--out", metavar="DIR", help="the run folder (default: a new one under runs/)")
    add("--config", metavar="FILE", help="settings in TOML, YAML or JSON")
    add_set(parser, "single settings; `polymode list ENV METHOD` shows them all")
    add("--init", metavar="RUN", help="start from this run's weights")
    add("--track", metavar="NAME", nargs="+", action="extend", help="tensorboard, wandb or both")
    add_devices(parser)
    add_code(parser)
    add("--overwrite", action="store_true", help="replace a run that is already in DIR")
    add("--quiet", action="store_true", help="show no progress")


def run(arguments: Namespace) -> None:
    with joined_hosts(arguments) as leading:
        if leading:
            _train(arguments)


def _train(arguments: Namespace) -> None:
    from polymode.report.text.runs import describe_runs
    from polymode.runs.options import plain_keys, read_options, read_pairs

    runs = polymode.train(
        arguments.env,
        arguments.method,
        steps=arguments.steps,
        seed=arguments.seed,
        seeds=arguments.seeds,
        jobs=arguments.jobs,
        out=arguments.out,
        config=plain_keys(read_options(arguments.config)) | read_pairs(arguments.set),
        init=arguments.init,
        partners=arguments.partners,
        track=arguments.track,
        devices=arguments.devices,
        overwrite=arguments.overwrite,
        quiet=arguments.quiet,
        **consent(arguments),
    )
    print(describe_runs(runs))
