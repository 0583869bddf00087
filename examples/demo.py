"""Train `pg-ind` and `pg-ar` on the 4-player permutation game and draw what each one plays."""

from pathlib import Path

import polymode
from polymode.analysis.strategies import effective_modes, joint_probabilities
from polymode.report.heatmaps import draw_joint_tables

GAME = "permutation:4"
OUT = Path("runs/demo")

table = polymode.analyze(GAME).table
panels = {"Reward": table.payoff}
for method in "pg-ind", "pg-ar":
    run = polymode.train(GAME, method, out=OUT / method, overwrite=True)
    chances = joint_probabilities(run)
    winning = chances[table.optimal]
    modes = f"{effective_modes(winning):.1f} of {len(winning)} modes"
    print(f"{method}: {winning.sum():.1%} success, {modes}")
    panels[f"{method}: {modes}"] = chances

picture = OUT / "permutation.png"
draw_joint_tables(panels, table, picture)
print(f"Wrote {picture}")
