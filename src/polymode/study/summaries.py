"""A finished run, cut down to what the claims are judged by. A file holds those of one trial."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from polymode.errors import UsageError, unknown
from polymode.files import write_output
from polymode.methods.registry import METHODS
from polymode.study.testbeds import TESTBED_OF

Number = Annotated[float, Meta(ge=-1e30, le=1e30)]
IN_EQUAL_TIME = " in equal CPU time"


class Summary(msgspec.Struct, frozen=True, omit_defaults=True):
    env: str
    method: str
    seed: Annotated[int, Meta(ge=0)]
    steps: Annotated[int, Meta(ge=1, le=10**15)]
    cpu_seconds: Number
    # Whether the networks read derived features.
    features: bool
    machine: str
    figures: dict[str, Number]
    # 95% intervals over the episodes of this one run.
    intervals: dict[str, tuple[Number, Number]] = {}
    # The most likely joint action of a one-step game, or the agent that is first over the bridge.
    mode: tuple[int, ...] = ()
    # The steps and score of each evaluation, where there were several.
    curve: tuple[tuple[Number, Number], ...] = ()
    # Whether its steps were chosen to take the CPU time of the method that it is compared with.
    equal_time: bool = False

    @property
    def label(self) -> str:
        return self.method + IN_EQUAL_TIME * self.equal_time


class Evidence:
    """Runs by environment and method. A method in equal CPU time counts as another one."""

    def __init__(self, summaries: Iterable[Summary]) -> None:
        order = list(METHODS)
        self.summaries = sorted(
            summaries, key=lambda run: (run.equal_time, order.index(run.method), run.seed)
        )

    def runs(self, env: str, method: str | None = None) -> list[Summary]:
        return [run for run in self.summaries if run.env == env and method in (None, run.label)]

    def methods(self, env: str) -> list[str]:
        return list(dict.fromkeys(run.label for run in self.runs(env)))

    def values(self, env: str, method: str, figure: str) -> list[float]:
        return [run.figures[figure] for run in self.runs(env, method)]


def write_summaries(path: Path, summaries: Iterable[Summary]) -> None:
    """A JSON list with a run on each line."""
    write_output(path, b"[\n" + b",\n".join(map(msgspec.json.encode, summaries)) + b"\n]\n")


def read_summaries(path: Path) -> list[Summary]:
    try:
        content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
        summaries = msgspec.json.decode(content, type=list[Summary])
        for run in summaries:
            _check_known("environment", run.env, TESTBED_OF)
            _check_known("method", run.method, METHODS)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, msgspec.DecodeError) as error:
        raise UsageError(f"{path} is not a list of summaries: {str(error).rstrip('.')}.") from None
    return summaries


def read_folder(folder: Path) -> list[Summary]:
    summaries = [run for path in sorted(folder.glob("*.json")) for run in read_summaries(path)]
    if not summaries:
        raise UsageError(f"{folder} holds no summaries. `reproduce` writes them to DIR/summaries.")
    seen, steps = set(), dict[tuple[str, str], int]()
    for run in summaries:
        if (key := (run.env, run.label, run.seed)) in seen:
            raise UsageError(f"{folder} holds seed {run.seed} of {run.label} on {run.env} twice.")
        if run.steps != steps.setdefault((run.env, run.method * run.equal_time), run.steps):
            raise UsageError(f"{folder} holds runs on {run.env} with unequal steps.")
        seen.add(key)
    return summaries


def _check_known(kind: str, name: str, known: dict[str, Any]) -> None:
    if name not in known:
        raise unknown(kind, name, known)
