"""Gambit's strategic games, with a list of payoffs or a list of outcomes."""

import itertools
import math
import re

import numpy as np

from polymode.envs.matrix.files.checks import BadFile, check_shape, quoted
from polymode.envs.matrix.files.labels import tidy
from polymode.envs.matrix.files.numbers import parse_numbers
from polymode.envs.matrix.files.pairs import combine
from polymode.envs.matrix.table import PayoffTable

TEXT = r'"(?:[^"\\]|\\.)*+"\s*+'
NAMES = rf"\{{\s*(?:{TEXT})*+\}}\s*+"
OUTCOME = rf'\{{\s*{TEXT}([^{{}}"]*+)\}}\s*+'
PROLOGUE = re.compile(
    rf"\s*NFG\s+1\s+[RD]\s*{TEXT}(?P<players>{NAMES})"
    rf"\{{\s*+(?:(?P<counts>(?:\d{{1,18}}+\s*+)++)|(?P<strategies>(?:{NAMES})++))\}}\s*+(?:{TEXT})?"
    rf"(?:\{{\s*+(?P<outcomes>(?:{OUTCOME})*+)\}}|(?![{{\"]))",
    re.DOTALL,
)
NUMBER = re.compile(r"[^\s,]+")


def read_nfg(text: str, team_reward: str | None) -> PayoffTable:
    head = PROLOGUE.match(text)
    if not head:
        raise BadFile(
            'this does not start as a Gambit game does: NFG 1 R "title" { "Row" "Column" }, '
            "the strategies like { 2 2 }, and any outcomes. Check the quotes and braces."
        )
    agents = _names(head["players"])
    strategies = [_names(names) for names in re.findall(NAMES, head["strategies"] or "", re.DOTALL)]
    shape = [*map(len, strategies)] or [*map(int, head["counts"].split())]
    if len(shape) != len(agents):
        raise BadFile(f"there are {len(agents)} players, but strategies for {len(shape)}.")
    check_shape(shape)

    def line(position: int) -> int:
        return text.count("\n", 0, position) + 1

    by_outcome = head["outcomes"] is not None
    each = 1 if by_outcome else len(agents)
    words, needed = NUMBER.findall(text, head.end()), math.prod(shape) * each
    if len(words) != needed:
        kind = "outcome numbers" if by_outcome else "payoffs, one a player for each joint action"
        raise BadFile(f"the game needs {needed:,} {kind}, but the file lists {len(words):,}.")

    def at_word(index: int, shown: str, cause: str) -> BadFile:
        word = next(itertools.islice(NUMBER.finditer(text, head.end()), index, None))
        return BadFile(f"{quoted(shown)} {cause}.", line(word.start()))

    if by_outcome:
        outcomes = {"0": ["0"] * len(agents)}  # Gambit's null outcome.
        for outcome in re.compile(OUTCOME, re.DOTALL).finditer(text, *head.span("outcomes")):
            outcomes[str(len(outcomes))] = payoffs = NUMBER.findall(outcome[1])
            if len(payoffs) != len(agents):
                cause = f"this outcome has {len(payoffs)} payoffs for {len(agents)} players."
                raise BadFile(cause, line(outcome.start()))
        for index, word in enumerate(words):
            if word not in outcomes:
                raise at_word(index, word, f"is no outcome: use 0 to {len(outcomes) - 1}")
        words = [payoff for word in words for payoff in outcomes[word]]
    values = parse_numbers(words, lambda i, *rest: at_word(i * each // len(agents), *rest), " ")
    rewards = combine(
        values.reshape(-1, len(agents)), lambda i, *rest: at_word(i * each, *rest), team_reward
    )
    # The first player's strategy changes fastest.
    plain = PayoffTable.unlabelled(np.ascontiguousarray(rewards.reshape(shape, order="F")))
    actions = tuple(map(_distinct, strategies, plain.actions)) or plain.actions
    return PayoffTable(plain.payoff, _distinct(agents, plain.agents), actions)


def _names(text: str) -> tuple[str, ...]:
    names = re.findall(TEXT, text, re.DOTALL)
    return tuple(tidy(re.sub(r'\\(["\\])', r"\1", name.rstrip()[1:-1])) for name in names)


def _distinct(names: tuple[str, ...], otherwise: tuple[str, ...]) -> tuple[str, ...]:
    """Gambit allows empty and repeated names."""
    return names if all(names) and len(set(names)) == len(names) else otherwise
