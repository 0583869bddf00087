"""Say which kind of policy a one-step game needs, without training."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

import polymode
from polymode.cli.arguments import add_code, add_set, consent
from polymode.errors import UsageError, unknown


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("game", metavar="GAME", help="xor, permutation:N, matrix:FILE, or a run trained on one")
    add("--plot", metavar="FILE", help="draw the payoff beside the fits (.png, .svg or .pdf)")
    add("--json", action="store_true", help="print one JSON object")
    add_set(parser, "team_reward=mean or team_reward=sum combines the players' own payoffs")
    add_code(parser)


def run(arguments: Namespace) -> None:
    from polymode.analysis.payoff import analyze_table
    from polymode.envs.registry import FAMILIES
    from polymode.report.text.analysis import describe
    from polymode.report.text.runs import describe_learned
    from polymode.runs.options import read_pairs

    game = arguments.game
    is_run = Path(game).is_dir() and game.lower() not in FAMILIES
    options = read_pairs(arguments.set)
    for key in options:
        if key != "team_reward":
            raise unknown("option", key, ["team_reward"])
    if is_run and options:
        raise UsageError("A run keeps the payoff it was trained on. Leave out team_reward.")
    learned = polymode.learned_values(game, **consent(arguments)) if is_run else None
    analysis = analyze_table(learned.table) if learned else polymode.analyze(game, **options)
    if arguments.plot:
        from polymode.report.figures.heatmaps import draw_analysis

        draw_analysis(analysis, Path(arguments.plot), learned.q_tot if learned else None)
    if arguments.json:
        print(json.dumps(analysis.as_dict() | ({"learned": learned.as_dict()} if learned else {})))
    else:
        print(describe(analysis) + (f"\n\n{describe_learned(learned)}" if learned else ""))
