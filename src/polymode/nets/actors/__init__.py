"""The networks that choose a team's actions."""
