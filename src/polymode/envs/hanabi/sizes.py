"""The fixed quantities of Hanabi, and those that follow from the number of players."""

from dataclasses import dataclass

COLOURS = 5
RANKS = 5
# A card's face is `colour * RANKS + rank`, both counted from 0.
FACES = COLOURS * RANKS
COPIES = (3, 2, 2, 2, 1)
CARDS_PER_COLOUR = sum(COPIES)
CARDS = COLOURS * CARDS_PER_COLOUR
TOKENS = 8
LIVES = 3
PERFECT_SCORE = FACES
# What is known of one card: the faces it may have, then the colour and the rank that were named.
KNOWLEDGE_SIZE = FACES + COLOURS + RANKS
# Playable, dead, last copy.
STATUSES = 3


@dataclass(frozen=True)
class Sizes:
    players: int

    @property
    def hand(self) -> int:
        return 5 if self.players < 4 else 4

    @property
    def deck(self) -> int:
        """The cards left after the deal."""
        return CARDS - self.players * self.hand

    @property
    def hints(self) -> int:
        return (self.players - 1) * (COLOURS + RANKS)

    @property
    def actions(self) -> int:
        return 2 * self.hand + self.hints

    @property
    def longest_game(self) -> int:
        """Every draw, a hint for each token gained before the last draw, and the final round."""
        return self.deck + (TOKENS + self.deck - 1) + self.players

    @property
    def sections(self) -> dict[str, int]:
        """The width of each part of the standard observation, in order."""
        return {
            "teammates": (self.players - 1) * self.hand * FACES,
            "short_hands": self.players,
            "deck": self.deck,
            "fireworks": FACES,
            "tokens": TOKENS,
            "lives": LIVES,
            "discards": CARDS,
            "last_move": 2 * self.players + 4 + COLOURS + RANKS + 2 * self.hand + FACES + 2,
            "knowledge": self.players * self.hand * KNOWLEDGE_SIZE,
        }

    @property
    def observation(self) -> int:
        return sum(self.sections.values())
