"""Score a trained Hanabi policy in OpenSpiel, which shares no code with our simulator.

python -m benchmarks.openspiel_hanabi RUN --games 1000
"""

import argparse
from typing import Any

import numpy as np
import pyspiel  # type: ignore[import-not-found]
from open_spiel.python.observation import make_observation  # type: ignore[import-not-found]
from scipy import stats

import polymode
from polymode.errors import UsageError


def play(policy: Any, players: int, games: int, seed: int) -> np.ndarray:
    """The final scores of greedy games, all played side by side."""
    game = pyspiel.load_game("hanabi", {"players": players})
    obs_size, action_count = game.observation_tensor_size(), game.num_distinct_actions()
    if (policy.spec.obs_size, policy.spec.action_counts) != (obs_size, (action_count,) * players):
        raise UsageError(f"This policy was not trained on Hanabi for {players} players.")
    rng = np.random.default_rng(seed)
    states = [game.new_initial_state() for _ in range(games)]
    memory, view = None, make_observation(game)
    # Finished games keep their rows, with no legal action, so that the batch keeps its size.
    while running := [(row, state) for row, state in enumerate(states) if not state.is_terminal()]:
        obs = np.zeros((games, players, obs_size), np.float32)
        legal = np.zeros((games, players, action_count), bool)
        for row, state in running:
            deal(state, rng)
            for player in range(players):
                view.set_from(state, player)
                obs[row, player] = view.tensor
            legal[row, state.current_player(), state.legal_actions()] = True
        actions, memory = policy.act(obs, legal, memory, greedy=True)
        for row, state in running:
            state.apply_action_with_legality_check(int(actions[row, state.current_player()]))
    return np.array([state.returns()[0] for state in states])


def deal(state: pyspiel.State, rng: np.random.Generator) -> None:
    while state.is_chance_node():
        cards, chances = zip(*state.chance_outcomes(), strict=True)
        state.apply_action(rng.choice(cards, p=chances))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--games", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.games < 2:
        parser.error("--games must be at least 2, to give an interval.")
    try:
        policy = polymode.load(args.run)
        if not 2 <= policy.spec.agents <= 5:
            raise UsageError("This policy was not trained on Hanabi.")
        scores = play(policy, policy.spec.agents, args.games, args.seed)
    except UsageError as error:
        parser.error(str(error))
    mean, margin = scores.mean(), stats.t.ppf(0.975, args.games - 1) * stats.sem(scores)
    print(
        f"Mean score {mean:.2f} (95% interval {mean - margin:.2f} to {mean + margin:.2f}) "
        f"over {args.games} games of {policy.spec.agents} players; "
        f"{np.mean(scores == 25):.1%} perfect"
    )


if __name__ == "__main__":
    main()
