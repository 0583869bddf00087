"""Training a best response: in each episode a partner takes one seat, which does not learn."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from polymode.errors import UsageError, several
from polymode.nets.actions import per_action
from polymode.play.evaluation import partner_seats
from polymode.play.partners import Population
from polymode.play.policy import open_policy
from polymode.play.preprocessing import Preprocessor
from polymode.play.run import Location
from polymode.play.staging import random_actions
from polymode.play.transfer import fitted
from polymode.runs.config import RunConfig
from polymode.runs.consent import Consent
from polymode.runs.folder import CONFIG, PARTNERS, POLICY, RunFolder
from polymode.spec import Spec
from polymode.stored import stored_as
from polymode.types import View

# Each costs a pass of its network on every step.
MAX_PARTNERS = 32
# It must work out from their moves who it is playing with, and cope when they go astray.
RESPONSE_DEFAULTS = {"network": "gru", "slips": 0.4}
_SEAT_STREAM, _PLAY_STREAM, _SLIP_STREAM = 2**31 + 1, 2**31 + 2, 2**31 + 4


@stored_as(memory="memory", seat="seat")
class Guests(NamedTuple):
    """The partners in the games in progress."""

    memory: Any
    seat: Int[Array, " env"]


@dataclass(frozen=True)
class Partners:
    population: Population
    spec: Spec
    slips: float

    @classmethod
    def load(cls, runs: Sequence[Path], config: RunConfig, consent: Consent) -> "Partners | None":
        if not runs:
            return None
        partner_seats(config.spec)
        policies = [
            fitted(open_policy(run, consent=consent), config.environment, config.spec)
            for run in runs
        ]
        for run, policy in zip(runs, policies, strict=True):
            if policy._actor.autoregressive and not config.spec.turn_based:
                raise UsageError(
                    f"The agents of {run} must hear their teammates, so they cannot be partners. "
                    "`polymode distill` makes a run that can."
                )
            if Preprocessor.of(config).mover_only and not policy._preprocessor.mover_only:
                raise UsageError(f"{run} watches every turn, so its partner needs network=gru.")
        actors, preprocessors = zip(*((x._actor, x._preprocessor) for x in policies), strict=True)
        return cls(Population(actors, preprocessors), config.spec, config.settings.slips)

    def arriving(self, games: int) -> Guests:
        return Guests(self.population.blank_memory(games), jnp.zeros(games, jnp.int32))

    def joined(
        self, plain: View, guests: Guests, actions: Array, key: PRNGKeyArray
    ) -> tuple[Array, Guests]:
        """The learner's actions, with the partners' in their seats."""
        key = jax.random.fold_in(key, _PLAY_STREAM)
        theirs, memory = self.population.play(plain, guests.memory, key, False)
        if self.slips:
            theirs = self._slipped(plain, theirs, jax.random.fold_in(key, _SLIP_STREAM))
        actions = jnp.where(
            per_action(self.spec, plain.agent == guests.seat[:, None]), theirs, actions
        )
        return actions, guests._replace(memory=self.population.remember(plain, memory, actions))

    def _slipped(self, plain: View, actions: Array, key: PRNGKeyArray) -> Array:
        """Partners never slip in half of the games, and ever more often in the rest."""
        when, what = jax.random.split(key)
        chances = np.linspace(-self.slips, self.slips, len(actions), dtype=np.float32)
        slips = jax.random.uniform(when, chances.shape) < chances
        anything = random_actions(self.spec, plain, what)
        return jnp.where(per_action(self.spec, slips[:, None]), anything, actions)


def reseated(guests: Guests, first: Array, agents: int, key: PRNGKeyArray) -> Guests:
    """A new seat for each episode that begins. `key` may have served something else."""
    drawn = jax.random.randint(jax.random.fold_in(key, _SEAT_STREAM), first.shape, 0, agents)
    return guests._replace(seat=jnp.where(first, drawn, guests.seat))


def without_guests(view: View, guests: Guests | None) -> View:
    """To the learner a partner's seat sits out, which keeps it from every loss."""
    if guests is None:
        return view
    return view._replace(legal=view.legal & (view.agent != guests.seat[:, None])[..., None])


def partner_runs(runs: Location | Iterable[Location] | None) -> list[Path]:
    """A folder of seeds counts as its runs."""
    found: list[Path] = []
    for root in map(RunFolder, [] if runs is None else several(runs, str)):
        found += [x.path for x in ([root] if root.has(CONFIG) else root.seed_folders() or [root])]
    if len(found) > MAX_PARTNERS:
        raise UsageError(f"{len(found)} partners are too many: the limit is {MAX_PARTNERS} runs.")
    return found


def copies_of(runs: Sequence[Path]) -> dict[str, bytes]:
    """What a run keeps of its partners, so that it resumes without them."""
    return {
        f"{PARTNERS}/{number}/{name}": (run / name).read_bytes()
        for number, run in enumerate(runs)
        for name in (CONFIG, POLICY)
    }


def kept_partners(folder: RunFolder, config: RunConfig) -> Partners | None:
    runs = [folder.path / PARTNERS / str(number) for number in range(len(config.partners))]
    return Partners.load(runs, config, config.consent)
