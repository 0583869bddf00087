"""Write one HTML page on any runs: scores, curves, modes and an episode."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

import polymode
from polymode.cli.arguments import add_code, consent


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", metavar="RUN", nargs="+", help="run folders, or folders that hold them")
    add("--out", metavar="FILE.html", required=True, help="figures and tables go in FILE-files/")
    add("--no-pictures", action="store_true", help="leave out modes and episodes")
    add("--json", action="store_true", help="print one JSON object")
    add_code(parser)


def run(arguments: Namespace) -> None:
    from polymode.report.text.comparison import describe_comparison

    pictures = not arguments.no_pictures
    comparison = polymode.write_report(
        arguments.runs, arguments.out, pictures=pictures, **consent(arguments)
    )
    text = describe_comparison(comparison, Path(arguments.out))
    print(json.dumps(comparison.as_dict()) if arguments.json else text)
