"""Playing the runs of one task, each on its own and mixed with the others."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polymode.analysis.estimates import mean_of, ratio_of, share_of
from polymode.analysis.findings import Strategy
from polymode.envs.family import Rules
from polymode.errors import UsageError
from polymode.play.episodes import Episodes, Player
from polymode.play.grouping.trials import Member
from polymode.play.mixing import MixedActor
from polymode.play.policy import Policy
from polymode.play.preprocessing import Preprocessor
from polymode.user_code import blamed_on

UNLABELLED = "other"
MAX_LABELS = 100


@dataclass(frozen=True, eq=False)
class Episode:
    """What a labelling function reads. A row a step: what was seen, then done and earned."""

    obs: NDArray[np.float32]
    state: NDArray[np.float32]
    actions: NDArray
    rewards: NDArray[np.float32]
    won: bool


Labeller = Callable[[Episode], Any]


def shared_preprocessors(policies: Sequence[Policy]) -> list[Preprocessor]:
    """Those of policies on one task. Equal ones are one object, or each would compile anew."""
    seen: dict[tuple, Preprocessor] = {}
    return [
        seen.setdefault(
            (
                type(own.features),
                policy._config.features_version,
                own.scales,
                own.byte_scale,
                own.mover_only,
                own.record,
            ),
            own,
        )
        for policy in policies
        for own in [policy._preprocessor]
    ]


def members_of(policies: Sequence[Policy]) -> list[Member]:
    return list(map(Member, (policy._actor for policy in policies), shared_preprocessors(policies)))


def plain_player(rules: Rules, members: Sequence[Member], hosted_games: int = 1) -> Player:
    """For mixed teams, whose actors each read the views in their own way."""
    mover_only = all(member.preprocessor.mover_only for member in members)
    return Player(rules, Preprocessor(rules.spec, None, None, mover_only), hosted_games)


class Teams(ExitStack):
    """Every team is a `MixedActor`, so one compiled player serves all runs of one design."""

    def __init__(
        self,
        player: Player,
        members: Sequence[Member],
        episodes: int,
        seed: int,
        greedy: bool,
        label: Labeller | None,
    ) -> None:
        super().__init__()
        self._members, self._label = members, label
        camera = (lambda games, game, _: games.observe(game)) if label else None
        play = self.enter_context(player.running()).play
        self._play = partial(play, episodes=episodes, seed=seed, greedy=greedy, camera=camera)

    def play(self, one: int, other: int, at_random: bool = False) -> Episodes:
        actors, preprocessors = zip(self._members[one], self._members[other], strict=True)
        team = MixedActor(actors, preprocessors, np.bool_(at_random))  # type: ignore[arg-type]
        return self._play(team, record=self._label is not None)

    def strategy(self, played: Episodes) -> Strategy:
        scores = {"return": mean_of(played.returns)}
        if played.wins is not None:
            scores["win_rate"] = share_of(played.wins)
        behaviour = {
            name: ratio_of(*parts) for name, parts in played.behaviour.items() if parts[1].any()
        }
        shares = {name: share_of(flags) for name, flags in self._labels(played).items()}
        return Strategy(scores, shares=shares, behaviour=behaviour)

    def _labels(self, played: Episodes) -> dict[str, NDArray[np.bool_]]:
        if self._label is None:
            rest = ~np.any([*played.labels.values()], 0)
            return played.labels | ({UNLABELLED: rest} if played.labels and rest.any() else {})
        names = [_name(self._label, self._episode(played, n)) for n in range(len(played.returns))]
        if len(counts := Counter(names)) > MAX_LABELS:
            raise UsageError(
                f"The labelling function gave {len(counts)} different names, and the limit is "
                f"{MAX_LABELS}. It should give one name to all the episodes of a mode."
            )
        return {name: np.array(names, object) == name for name in sorted(counts)}

    def _episode(self, played: Episodes, index: int) -> Episode:
        assert played.actions is not None and played.rewards is not None
        steps = played.lengths[index]
        obs, state = (
            np.array(rows[:steps], np.float32) for rows in zip(*played.films[index], strict=True)
        )
        won = played.wins is not None and bool(played.wins[index])
        return Episode(
            obs, state, played.actions[index, :steps], played.rewards[index, :steps], won
        )


def _name(label: Labeller, episode: Episode) -> str:
    with blamed_on("The labelling function"):
        name = label(episode)
    if name is None:
        return UNLABELLED
    if not isinstance(name, str | int | np.integer | np.bool_):
        raise UsageError(
            "The labelling function must return text, a whole number or None, "
            f"not {type(name).__name__}."
        )
    return str(name)
