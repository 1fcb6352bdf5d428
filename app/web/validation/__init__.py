"""Local validation, operating points and shadow mode."""
