"""Google Research Football. Workers import `simulator`, so nothing is imported here."""
