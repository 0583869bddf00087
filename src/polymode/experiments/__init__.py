"""Many runs at once: planning them, sharing them among workers and comparing them."""
