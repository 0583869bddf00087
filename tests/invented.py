"""Run folders with chosen scores and no weights, for tests of what is made from scores."""

import json
from dataclasses import replace
from pathlib import Path

from polymode.envs.registry import open_environment
from polymode.runs.config import RunConfig
from polymode.runs.folder import RESULT, RunFolder


def invent(root, method, scores, env="two-step", wins=None, **options):
    """A run a score, each rising evenly to it. A score of None leaves a run half done."""
    options = {"steps": 1000, "evals": 5} | options
    config = RunConfig.resolve(*open_environment(env), method, options)
    for index, score in enumerate(scores):
        seed = config.seed + index
        folder = RunFolder(Path(root, f"seed-{seed}"))
        with folder.locked():
            folder.create(replace(config, seed=seed), overwrite=False)
        rows = []
        for tenth in range(1, 6 if score is None else 11):
            figures = {"return": (score or 0) * tenth / 10}
            if config.spec.has_wins:
                figures["win_rate"] = (wins[index] if wins else 0) * tenth / 10
            clock = {"steps": config.steps * tenth // 10, "seconds": tenth * (1.0 + index)}
            due = tenth * config.settings.evals % 10 < config.settings.evals
            rows.append(clock | figures | ({"eval": figures} if due else {}))
        folder.write_metrics(rows)
        if score is not None:
            folder.write(RESULT, json.dumps(rows[-1]).encode())
    return Path(root)
