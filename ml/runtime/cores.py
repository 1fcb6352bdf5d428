"""How many films are scored at once."""

import os
import sys

CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
SERVING_THREADS = min(CORES, 4)
