"""The whole analysis of a payoff table, and the methods that follow from it."""

from dataclasses import asdict, dataclass
from typing import Any

from polymode.analysis.payoff.additive import fit_additive
from polymode.analysis.payoff.igm import find_counterexample, first_marked
from polymode.analysis.payoff.monotonic import fit_monotonic
from polymode.analysis.payoff.results import Counterexample, Fit, JointAction, SharedPolicy
from polymode.analysis.payoff.shared import best_shared_policy
from polymode.envs.matrix.table import PayoffTable

LISTED_MODES = 8


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """`analysis[key]` is `analysis.as_dict()[key]`."""

    table: PayoffTable
    optimal_value: float
    modes: int
    first_modes: tuple[JointAction, ...]
    counterexample: Counterexample | None
    additive: Fit
    monotonic: Fit
    shared: SharedPolicy

    @property
    def igm_representable(self) -> bool:
        return self.counterexample is None

    @property
    def additive_sse(self) -> float:
        return self.additive.sse.upper

    @property
    def monotonic_sse(self) -> float | None:
        """None when only `monotonic.sse`'s bounds are known."""
        return self.monotonic.sse.exact

    @property
    def recommended(self) -> list[str]:
        """The methods whose representation suits the game, the first choice first."""
        specific = ["pg-id", "pg-ind", "happo", "ippo"]
        methods = ["pg-ar", *specific] if self.modes > 1 else [*specific, "pg-ar"]
        if self.shared.reaches_optimum:
            methods.append("pg-shared")
        if self.igm_representable:
            methods.append("qplex")
            # QMIX starts out ranking actions as the additive fit does, and tends to stay there.
            if self.additive.acts_optimally and self.monotonic.acts_optimally:
                methods.append("qmix")
            if self.additive.acts_optimally:
                methods += ["vdn", "pqn", "iql"]
        return methods

    def labels(self, joint: JointAction) -> list[str]:
        return [names[action] for names, action in zip(self.table.actions, joint, strict=True)]

    def as_dict(self) -> dict[str, Any]:
        """Plain values only, ready for strict JSON. Joint actions are lists of labels."""
        proof = None
        if example := self.counterexample:
            proof = {
                "modes": [self.labels(example.first), self.labels(example.second)],
                "mix": self.labels(example.mix),
                "mix_payoff": float(self.table.payoff[example.mix]),
            }
        return {
            "agents": list(self.table.agents),
            "action_counts": list(self.table.payoff.shape),
            "optimal_value": self.optimal_value,
            "modes": self.modes,
            "first_modes": [self.labels(mode) for mode in self.first_modes],
            "igm_representable": self.igm_representable,
            "igm_counterexample": proof,
            "additive_sse": self.additive_sse,
            "additive_greedy": self.additive.greedy and asdict(self.additive.greedy),
            "monotonic_sse": self.monotonic_sse,
            "monotonic_sse_bounds": asdict(self.monotonic.sse),
            "monotonic_greedy": self.monotonic.greedy and asdict(self.monotonic.greedy),
            "shared_value": self.shared.value.exact,
            "shared_value_bounds": asdict(self.shared.value),
            "shared_reaches_optimum": self.shared.reaches_optimum,
            "recommended": self.recommended,
        }

    def __getitem__(self, key: str) -> Any:
        return self.as_dict()[key]

    def __contains__(self, key: str) -> bool:
        return key in self.as_dict()

    def __repr__(self) -> str:
        return f"Analysis({self.as_dict()})"


def analyze_table(table: PayoffTable) -> Analysis:
    optimal = table.optimal
    return Analysis(
        table=table,
        optimal_value=float(table.payoff.max()),
        modes=int(optimal.sum()),
        first_modes=first_marked(optimal, LISTED_MODES),
        counterexample=find_counterexample(optimal),
        additive=fit_additive(table),
        monotonic=fit_monotonic(table),
        shared=best_shared_policy(table),
    )
