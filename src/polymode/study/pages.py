"""A reproduction as text: for the terminal, as Markdown and as a page."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure

from polymode.files import write_output
from polymode.report.figures.files import keep_figure, paper_style
from polymode.report.page import fill_template
from polymode.report.text.comparison import WIDTH
from polymode.study.claims import find_claims
from polymode.study.curves import CAPTION, draw_curves
from polymode.study.evidence import FAILS
from polymode.study.judging import Finding, Reproduction

# A heading, a paragraph, the address of a picture, or a table with its heading row first.
Block = tuple[str, str | list[list[str]]]

TITLE, PICTURES = "The study's claims", "figures"
_STUDY = (
    'Fu et al., "Revisiting Some Common Practices in Cooperative Multi-Agent Reinforcement '
    'Learning" (ICML 2022), make seven claims. A verdict is about this implementation at this '
    "budget."
)
_RULES = (
    "Each claim is split into checks. It holds if all of them do, and does not if one fails. "
    "A check on a count of seeds is a sign test at 5%, which takes at least 5 seeds. A check on a "
    "difference uses Welch's 95% interval, which takes at least 3. Figures are means with 95% "
    "intervals over seeds. Where all seeds have the same rate, or each has 0% or 100%, a seed "
    "counts as one trial in Clopper and Pearson's interval, or as 100 if the seeds agree on a "
    "standard SMAX map or in the football model. Where there is one seed, an interval is over its "
    "episodes alone, and says nothing of other seeds."
)


def describe(found: Reproduction) -> str:
    lines = []
    for finding in found.findings:
        lines += textwrap.wrap(f"{finding.claim}. {finding.text}", WIDTH, subsequent_indent="   ")
        lines.append(f"   {finding.conclusion.capitalize()} (checks: {finding.tally})")
        failed = (check for check in finding.checks if check.verdict == FAILS)
        lines += [f"     Not so: {c.statement}, on {c.env} ({c.measured})" for c in failed]
    lines += [f"Left out {name}: {why}" for name, why in found.left_out.items()]
    return "\n".join([*lines, *[f"\nReport: {found.report}"] * bool(found.report)])


def as_markdown(found: Reproduction) -> str:
    def plain(text: str) -> str:
        return re.sub(r"[\\`*<>|&]|\](?=\()", r"\\\g<0>", " ".join(text.split()))

    # Pictures are written only with a page, and are addressed from its folder.
    drawn = _curves(found) if found.report else {}
    addresses = {number: f"{PICTURES}/claim-{number}.png" for number in drawn}
    parts = [f"# {TITLE}"]
    for kind, content in _blocks(found, addresses):
        if kind == "picture":
            parts.append(f"![{CAPTION}]({content})\n\n{CAPTION}")
        elif isinstance(content, str):
            text = plain(content)
            filled = textwrap.fill(text, WIDTH, break_on_hyphens=False)
            parts.append(f"## {text}" if kind == "heading" else filled)
        else:
            rows = [f"| {' | '.join(map(plain, row))} |" for row in content]
            parts.append("\n".join([rows[0], "|---" * len(content[0]) + "|", *rows[1:]]))
    return "\n\n".join(parts) + "\n"


def write_claims_page(found: Reproduction, path: Path, comparisons: dict[str, str]) -> None:
    """`comparisons` leads from each environment to the page with its learning curves."""
    with paper_style():
        addresses = {
            number: keep_figure(figure, path.with_name(PICTURES), f"claim-{number}")
            for number, figure in _curves(found).items()
        }
    values = {"title": TITLE, "caption": CAPTION, "links": comparisons}
    write_output(path, fill_template("claims.html", blocks=_blocks(found, addresses), **values))


def _curves(found: Reproduction) -> dict[int, Figure]:
    claims = find_claims(finding.claim for finding in found.findings)
    return {own.number: drawn for own in claims if (drawn := draw_curves(own, found.summaries))}


def _blocks(found: Reproduction, pictures: dict[int, str]) -> Iterator[Block]:
    yield "text", _STUDY
    rows = [
        [str(own.claim), own.text, f"{own.conclusion.capitalize()} ({own.tally})", own.glance]
        for own in found.findings
    ]
    yield "overview", [["No.", "Claim", "Verdict and checks", "Mean over its tasks"], *rows]
    yield "text", _RULES
    if machines := sorted({run.machine for run in found.summaries}):
        yield "text", f"Measured on: {'; '.join(machines)}. A first seed's time includes compiling."
    for name, why in found.left_out.items():
        yield "text", f"Left out {name}: {why}"
    for finding in found.findings:
        yield from _section(finding, pictures.get(finding.claim))


def _section(finding: Finding, picture: str | None) -> Iterator[Block]:
    yield "heading", f"Claim {finding.claim}: {finding.conclusion}"
    yield "text", f"{finding.text} {finding.rule}"
    if picture:
        yield "picture", picture
    yield "overview", [["Our budget", "The study's"], [finding.budget, finding.study_budget]]
    checks = [[c.env, c.statement, c.measured, c.verdict.split(" at ")[0]] for c in finding.checks]
    yield "overview", [["Environment", "Check", "Measured", "Verdict"], *checks]
    for table in finding.tables:
        yield "figures", table
