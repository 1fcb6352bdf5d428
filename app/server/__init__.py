"""`pneumofed serve`: the application, the loops beside it, and the worker's process."""
