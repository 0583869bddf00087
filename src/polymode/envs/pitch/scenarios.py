"""Where the academy's scenarios put the players and the ball, as the engine shows them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from polymode.envs.pitch.geometry import LENGTH, Vector, floats

Point = tuple[float, float]
# The index of theirs. Ours follows.
KEEPER = -2


@dataclass(frozen=True)
class Scenario:
    """Players are numbered: the agents, the defenders, their keeper and last ours."""

    ball: Point
    attackers: tuple[Point, ...]
    defenders: tuple[Point, ...]
    ends_on_losing_the_ball: bool = True

    @property
    def agents(self) -> int:
        return len(self.attackers)

    @property
    def players(self) -> int:
        return self.agents + len(self.defenders) + 2

    @property
    def kind(self) -> str:
        """Scenarios of one kind share their fitted laws."""
        return {2: "two", 3: "three"}.get(self.agents, "eleven")

    @property
    def roles(self) -> tuple[slice, slice, slice]:
        """The agents, the defenders and the keepers."""
        return slice(self.agents), slice(self.agents, KEEPER), slice(KEEPER, None)

    @property
    def keeper(self) -> int:
        """The number of theirs."""
        return self.players + KEEPER

    @cached_property
    def keeps_goal(self) -> NDArray[np.bool_]:
        return np.arange(self.players)[:, None] >= self.keeper

    @cached_property
    def homes(self) -> Vector:
        return floats([*self.attackers, *self.defenders, (LENGTH, 0), (-LENGTH, 0)]).T[..., None]

    @cached_property
    def ours(self) -> NDArray[np.bool_]:
        number = np.arange(self.players)[:, None]
        return (number < self.agents) | (number == self.players - 1)

    @cached_property
    def own_goals(self) -> Vector:
        return floats([np.where(self.ours, -LENGTH, LENGTH), 0 * self.ours])

    @cached_property
    def teams(self) -> tuple[NDArray[np.int_], NDArray[np.int_]]:
        """Ours and theirs in the engine's order, which has the keeper first."""
        last = self.players - 1
        return np.r_[last, : self.agents], np.r_[last - 1, self.agents : last - 1]


def _counterattack(second_back: Point) -> Scenario:
    backs = (-36.96, -16.63), (-41.25, -5.4), (-41.25, 5.4), (-36.96, 16.63)
    forwards = (27.5, -26.86), (13.75, -8.5), (13.75, 8.5), (19.25, 26.86)
    their_backs = (-7.04, 16.63), second_back, (22, -5.4), (-7.04, 16.63)
    their_middle = (-20.08, 8.98), (-15.51, 0), (-20.08, -8.98)
    return Scenario(
        (14.14, -9.2),
        (*backs, (-23.87, -8.98), (-23.87, 8.98), *forwards),
        (*their_backs, *their_middle, (-29.7, 26.86), (-28.05, 0), (-29.7, -26.86)),
    )


def _corner() -> Scenario:
    edge = (38.5, 12.74), (38.5, 4.25), (38.5, -4.25)
    box = (44, 5.95), (44, -2.55), (44, -11.04)
    their_edge = (41.25, 15.29), (41.25, 6.8), (41.25, -1.7)
    their_box = (48.4, 5.95), (48.4, -2.55), (48.4, -11.04)
    return Scenario(
        (53.86, 34.28),
        ((55, 35.68), *edge, (0, 0), (33, 29.74), *box, (38.5, -25.49)),
        (*their_edge, (55, 8.5), (44, 21.24), *their_box, (41.25, -21.24), (11, 0)),
        ends_on_losing_the_ball=False,
    )


_PAIR = (38.08, -23.41), ((38.5, 0.0), (38.5, -25.49))
SCENARIOS = {
    "academy_3_vs_1_with_keeper": Scenario(
        (33.73, 0), ((33, 0), (38.5, 16.99), (38.5, -16.99)), ((41.25, 0),)
    ),
    "academy_pass_and_shoot_with_keeper": Scenario(*_PAIR, ((41.25, -25.49),)),
    "academy_run_pass_and_shoot_with_keeper": Scenario(*_PAIR, ((41.25, -8.5),)),
    "academy_counterattack_easy": _counterattack((-22, 5.4)),
    "academy_counterattack_hard": _counterattack((22, 5.4)),
    "academy_corner": _corner(),
}
