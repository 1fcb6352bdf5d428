"""How well a model does, and what it must achieve to be served."""
