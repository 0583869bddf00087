"""The methods that learn action values."""
