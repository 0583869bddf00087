"""Say which kind of policy a one-step game needs, without training."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

import polymode


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("game", metavar="GAME", help="xor, permutation:N, matrix:FILE, or a run trained on one")
    add("--plot", metavar="FILE", help="draw the payoff beside the fits (.png, .svg or .pdf)")
    add("--json", action="store_true", help="print one JSON object")


def run(arguments: Namespace) -> None:
    from polymode.analysis.payoff import analyze_table
    from polymode.envs.registry import FAMILIES
    from polymode.report.analysis_text import describe
    from polymode.report.text.runs import describe_learned

    game = arguments.game
    is_run = Path(game).is_dir() and game.lower() not in FAMILIES
    learned = polymode.learned_values(game) if is_run else None
    analysis = analyze_table(learned.table) if learned else polymode.analyze(game)
    if arguments.plot:
        from polymode.report.heatmaps import draw_analysis

        draw_analysis(analysis, Path(arguments.plot), learned.q_tot if learned else None)
    if arguments.json:
        print(json.dumps(analysis.as_dict() | ({"learned": learned.as_dict()} if learned else {})))
    else:
        print(describe(analysis) + (f"\n\n{describe_learned(learned)}" if learned else ""))
