"""Learning methods. Nothing here knows which game it plays."""
