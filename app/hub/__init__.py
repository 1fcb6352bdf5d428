"""The hub's side of a federation: its members, its rounds, and the gate before promotion."""
