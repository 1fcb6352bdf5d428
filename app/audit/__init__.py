"""The log of who did what on this node, chained by hashes so that a change to it shows."""
