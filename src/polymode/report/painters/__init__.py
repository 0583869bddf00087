"""One picture of a game at a time. `report/animation.py` holds the table of painters."""
