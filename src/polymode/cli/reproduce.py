"""Put the study's seven claims to the test."""

import json
from argparse import ArgumentParser, Namespace

import polymode
from polymode.errors import RunError, UsageError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("claims", metavar="CLAIM", nargs="*", help="numbers from 1 to 7 (default: all)")
    source = parser.add_mutually_exclusive_group().add_argument
    about = "quick (the default: 20 minutes), standard (hours), full (days) or paper (the study's)"
    source("--budget", metavar="NAME", default="quick", help=about)
    source("--summaries", metavar="DIR", help="train nothing, and judge the summaries in DIR")
    about = "for runs and report (default: runs/reproduce-BUDGET); repeat to go on"
    add("--out", metavar="DIR", help=about)
    add("--jobs", metavar="N", help="runs at once (default: one a core)")
    add("--overwrite", action="store_true", help="start afresh the runs that are already in DIR")
    shown = parser.add_mutually_exclusive_group().add_argument
    shown("--estimate", action="store_true", help="print the runs and their cost, and stop")
    shown("--json", action="store_true", help="print one JSON object")
    shown("--markdown", action="store_true", help="print the whole report as Markdown")
    add("--quiet", action="store_true", help="show no progress")


def run(arguments: Namespace) -> None:
    from polymode.study.claims import find_claims
    from polymode.study.pages import as_markdown, describe
    from polymode.study.reproducing import describe_cost, plan_trials

    if arguments.estimate:
        if arguments.summaries is not None:
            raise UsageError("--summaries trains nothing, so there is no cost to estimate.")
        plan = plan_trials(find_claims(arguments.claims), arguments.budget)
        print(describe_cost(*plan, arguments.jobs))
        return
    found = polymode.reproduce(
        arguments.claims,
        budget=arguments.budget,
        out=arguments.out,
        summaries=arguments.summaries,
        jobs=arguments.jobs,
        overwrite=arguments.overwrite,
        quiet=arguments.quiet,
    )
    text = as_markdown(found).rstrip() if arguments.markdown else describe(found)
    print(json.dumps(found.as_dict()) if arguments.json else text)
    if found.failed:
        raise RunError("Not every run finished. Repeat the command to try again.")
