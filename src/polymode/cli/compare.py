"""Train several methods over several seeds, and rank them."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

import polymode
from polymode.errors import RunError, UsageError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("env", metavar="ENV", help="such as hanabi:2 or matrix:game.csv; see `polymode list`")
    add("methods", metavar="METHOD", nargs="+", help="such as pg-id pg-ar qmix")
    add("--out", metavar="DIR", required=True, help="for runs and report; repeat to go on")
    add("--seeds", metavar="K", default=5, help="seeds of each method (default: 5)")
    add("--seed", metavar="S", help="the first of them (default: 0)")
    add("--steps", metavar="N", help="for every run (default: the largest of the methods' own)")
    add("--config", metavar="FILE", help="settings in TOML, YAML or JSON")
    for flag, form, about in (
        ("--set", "KEY=VALUE", "single settings, for the methods that have them"),
        ("--sweep", "KEY=A,B", "try every combination of these values"),
    ):
        add(flag, metavar=form, nargs="+", action="extend", default=[], help=about)
    add("--jobs", metavar="N", help="runs at once (default: one a core)")
    add("--no-pictures", action="store_true", help="leave modes and episodes out of the report")
    add("--overwrite", action="store_true", help="start afresh the runs that are already in DIR")
    add("--json", action="store_true", help="print one JSON object")
    add("--quiet", action="store_true", help="show no progress")


def run(arguments: Namespace) -> None:
    overrides = _pairs(arguments.set, "--set takes KEY=VALUE")
    swept = _pairs(arguments.sweep, "--sweep takes KEY=A,B")
    if len(swept) < len(arguments.sweep):
        raise UsageError("--sweep names a setting twice. List its values together: KEY=A,B.")
    from polymode.experiments.comparing import REPORT
    from polymode.report.comparison_text import describe_comparison
    from polymode.training.options import plain_keys, read_options

    comparison = polymode.compare(
        arguments.env,
        arguments.methods,
        out=arguments.out,
        seeds=arguments.seeds,
        steps=arguments.steps,
        seed=arguments.seed,
        sweep={key: split_values(text) for key, text in swept.items()},
        config=plain_keys(read_options(arguments.config)) | plain_keys(overrides),
        jobs=arguments.jobs,
        pictures=not arguments.no_pictures,
        overwrite=arguments.overwrite,
        quiet=arguments.quiet,
    )
    text = describe_comparison(comparison, Path(arguments.out, REPORT))
    print(json.dumps(comparison.as_dict()) if arguments.json else text)
    if failed := list(comparison.left_out):
        which = f"{failed[0]} and {len(failed) - 1} more" if failed[1:] else f"The run {failed[0]}"
        raise RunError(f"{which} did not finish. Repeat the command to try again.")


def split_values(text: str) -> list[str]:
    """Split at the commas outside brackets, so that a value may be a list."""
    values, depth = [""], 0
    for letter in text:
        depth += (letter in "[{(") - (letter in "]})")
        if letter == "," and depth <= 0:
            values.append("")
        else:
            values[-1] += letter
    return [value.strip() for value in values if value.strip()]


def _pairs(given: list[str], form: str) -> dict[str, str]:
    for pair in given:
        if "=" not in pair:
            raise UsageError(f"{form}, not {pair!r}.")
    return dict(pair.split("=", 1) for pair in given)
