"""Play every fault, or those whose names hold all the given words, and time the recovery.

python -m tests.faults.matrix [WORD...]
"""

import shutil
import sys
import tempfile
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from tests.faults.faults import FAULTS
from tests.faults.federation import federation

ALLOWED_DELAY = 60
"""Seconds beyond the undisturbed run, the outage included. An epoch here takes about one."""


def play_all(faults, folder):
    """These share a backend and a disk. Yields whether each passed."""
    with federation(folder, faults[0].backend, faults[0].small_disk) as running:
        expected, _ = running.run()
        running.forget_the_run()
        _, usual = running.run()  # Timed the second time, like the rest, with warm processes.
        print(
            f"{faults[0].backend}: undisturbed, {usual:.0f} s, weights {expected[:12]}", flush=True
        )
        for fault in faults:
            weights, seconds = fault.play(running)
            same = "same" if weights == expected else "OTHER"
            print(f"{fault}: {same} weights, {seconds:.0f} s", flush=True)
            yield weights == expected and seconds - usual <= ALLOWED_DELAY


def main(words):
    chosen = [fault for fault in FAULTS if all(word in str(fault) for word in words)]
    root, passed = Path(tempfile.mkdtemp()), 0
    print(f"The nodes' homes and logs are in {root}, which is kept if anything fails.")
    for number, (_, faults) in enumerate(groupby(chosen, attrgetter("backend", "small_disk"))):
        passed += sum(play_all(list(faults), root / str(number)))
    if passed < len(chosen):
        sys.exit(f"{len(chosen) - passed} of {len(chosen)} failed.")
    shutil.rmtree(root)


if __name__ == "__main__":
    main(sys.argv[1:])
