"""How the served versions fare."""
