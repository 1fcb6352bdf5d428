"""The hub's members, and the protocol that they call."""
