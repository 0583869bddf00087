"""`pitch:SCENARIO`, and its presets."""

from typing import Annotated

import msgspec

from polymode.envs.adapters.football.family import FOOTBALL, football_presets, read_scenario
from polymode.envs.family import Definition, Family, Opened
from polymode.envs.options import checked_options, option_values
from polymode.envs.pitch.environment import Pitch
from polymode.envs.presets import Presets
from polymode.errors import UsageError
from polymode.spec import Spec


class _Arguments(msgspec.Struct, forbid_unknown_fields=True):
    checkpoints: bool = True
    uncertainty: Annotated[float, msgspec.Meta(ge=0, le=5)] = 1.0


def _open(definition: Definition) -> Opened:
    allowed = frozenset({"env_args"})
    options = checked_options(definition.name, definition.options, allowed)
    try:
        given = msgspec.convert(options.env_args, _Arguments)
    except msgspec.ValidationError as error:
        raise UsageError(
            f"{definition.name} takes env.checkpoints and env.uncertainty: {error}."
        ) from None
    rules = Pitch(definition.data["target"], given.checkpoints, given.uncertainty)
    return rules, option_values(options, allowed)


def _presets(spec: Spec) -> Presets:
    engine = football_presets(spec)
    presets = Presets(
        {
            "all": {
                "steps": 10_000_000,
                "num_envs": 128,
                "optimizer": "muon",
                "eval_episodes": 256,
            },
            "pg": {
                "epochs": 2,
                "critic_width": 128,
                "gamma": 0.999,
                "gae_lambda": 0.8,
                "lr": 2.5e-3,
                "lr_final_share": 0.1,
                "entropy": 0.0,
                "entropy_final_share": 0.05,
                # The loss is a mean over agents, of whom only those near the ball have a gradient.
                "barrier": round(0.02 / spec.agents, 3),
            },
            # Strategies differ most in how often the ball changes hands. Many passes take long.
            "discover": {
                "steps": 24_000_000,
                "strategies": 6,
                "separate": False,
                "events": 2.5,
                "gae_lambda": 0.93,
                "barrier": 0.01,
                "tolerance": 0.5,
            },
            **{name: engine[name] for name in ("pg-ar", "value", "replay", "cds")},
        }
    )
    if spec.agents > 3:
        # Most of a large team's gradient is noise, so fresh steps teach more than a second epoch.
        presets["pg"] |= {"steps": 24_000_000, "num_envs": 256, "epochs": 1, "minibatches": 8}
        # The critic's first layer reads every agent's features, and would be most of the cost.
        presets["pg"] |= {"gae_lambda": 0.9, "critic_width": 64}
    return presets


PITCH = Family(
    "pitch:SCENARIO",
    "a compiled model of football: academy_3_vs_1_with_keeper...",
    _open,
    read_scenario,
    FOOTBALL.features,
    _presets,
)
