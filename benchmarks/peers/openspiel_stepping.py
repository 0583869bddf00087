"""Prints the steps a second of OpenSpiel's Hanabi, such as `hanabi:2`, with all observations."""

import random
import sys
import time

import pyspiel
from open_spiel.python.observation import make_observation

SECONDS = 2.0

players = int(sys.argv[1].partition(":")[2])
game = pyspiel.load_game("hanabi", {"players": players})
observer, state = make_observation(game), game.new_initial_state()
steps, started = 0, time.perf_counter()
while time.perf_counter() - started < SECONDS:
    if state.is_terminal():
        state = game.new_initial_state()
    elif state.is_chance_node():
        state.apply_action(random.choices(*zip(*state.chance_outcomes(), strict=True))[0])
    else:
        for player in range(players):
            observer.set_from(state, player)
        state.apply_action(random.choice(state.legal_actions()))
        steps += 1
print(steps / SECONDS)
