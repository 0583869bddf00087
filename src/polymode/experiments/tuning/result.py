"""What a search found: as an object, as text and as a config file."""

import textwrap
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Any

import msgspec
import tomlkit

from polymode.analysis.ranking import METRIC_NAMES, Comparison
from polymode.analysis.records import choices, setting_text, task_options
from polymode.experiments.tuning.space import as_json
from polymode.experiments.tuning.trials import Trial
from polymode.report.text.comparison import WIDTH, comparison_parts
from polymode.runs.config import RunConfig
from polymode.stats import clearly_better
from polymode.user_code import Code

BEST_FILE = "best.toml"
TUNED, DEFAULTS = "tuned", "defaults"


@dataclass(frozen=True)
class Tuning:
    """What `tune` found."""

    #: The file that `--config` reads.
    config: Path
    trials: list[Trial]
    best: Trial
    #: The best trial's settings and the defaults, on seeds that the search did not see.
    comparison: Comparison
    verdict: str

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "config": str(self.config),
            "trials": msgspec.to_builtins(self.trials),
            "best": msgspec.to_builtins(self.best),
            "comparison": self.comparison.as_dict(),
            "verdict": self.verdict,
        }


def verdict_on(best: Trial, comparison: Comparison) -> str:
    if not best.number:
        return "No trial scored above the defaults."
    table = comparison.tables[0]
    winner, name = table.winner, METRIC_NAMES[table.metric]
    # Where both nearly always win, the return tells them apart, as it did in the search.
    if not winner and not comparison.left_out and table.metric == "win_rate":
        for one, other in permutations(table.rows, 2):
            level = one.scores["win_rate"].value >= other.scores["win_rate"].value
            if level and clearly_better(*(row._variant.scores("return") for row in (one, other))):
                winner, name = one.label, "return"
    if winner:
        side, keep = ("above", "") if winner == TUNED else ("below", " Keep the defaults.")
        return f"On fresh seeds, the tuned {name} is clearly {side} that of the defaults.{keep}"
    return f"Fresh seeds do not show that the tuned settings are better. {table.verdict}"


def describe_tuning(tuning: Tuning) -> str:
    best, states = tuning.best, Counter(trial.state for trial in tuning.trials)
    counts = ", ".join(
        f"{n} {state}".replace("stopped", "stopped early") for state, n in states.items()
    )
    settings = " ".join(setting_text(key, value) for key, value in best.settings.items())
    lines = [
        f"Trials: {counts}.",
        f"Best: {best.name}, with {settings}",
        f"It had {best.scores[-1]} in the search, which flatters a winner. On fresh seeds:",
    ]
    failed = [f"  {t.name}: {t.cause}" for t in tuning.trials if t.state == "failed"]
    parts = ["\n".join(lines), *comparison_parts(tuning.comparison, tuning.verdict)]
    parts += ["\n".join(["Failed, and tried again if the command is repeated:", *failed])] * bool(
        failed
    )
    return "\n\n".join([*parts, f"Settings: {tuning.config}"])


def best_file(config: RunConfig, keys: Iterable[str], note: str) -> bytes:
    """The steps and these settings, as the run has them."""
    values, table = choices(config) | task_options(config), tomlkit.document()
    about = f"For {config.method} on {config.environment.name}. {note}"
    for line in textwrap.wrap("".join(c if c.isprintable() else " " for c in about), WIDTH - 2):
        table.add(tomlkit.comment(line))
    for key in dict.fromkeys(["steps", *keys, *config.preset_keys]):
        if key not in values:
            continue
        value = values[key]
        if _fits_toml(as_json(value)) and (not isinstance(value, Code) or value.importable):
            table[key] = as_json(value)
        else:
            table.add(
                tomlkit.comment(f"Also give {setting_text(key, value)}, which TOML cannot hold.")
            )
    return tomlkit.dumps(table).encode()


def _fits_toml(value: Any) -> bool:
    """It has no null."""
    if isinstance(value, dict | list):
        return all(map(_fits_toml, value.values() if isinstance(value, dict) else value))
    return value is not None
