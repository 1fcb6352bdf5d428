"""Play every fault, or those whose names hold all the given words, and time the recovery.

python -m tests.faults.matrix [WORD...]
"""

import shutil
import sys
import tempfile
import traceback
from pathlib import Path

from tests.faults.faults import FAULTS
from tests.faults.federation import federation

ALLOWED_DELAY = 60
"""Seconds beyond the undisturbed run, the outage included. An epoch here takes about two."""


def main(words):
    chosen = [fault for fault in FAULTS if all(word in str(fault) for word in words)]
    root, undisturbed, failures = Path(tempfile.mkdtemp()), {}, 0
    for backend in dict.fromkeys(fault.backend for fault in chosen):
        with federation(root / backend, backend) as running:
            undisturbed[backend] = weights, seconds = running.run()
        print(f"{backend}: undisturbed, {seconds:.0f} s, weights {weights[:12]}", flush=True)
    for number, fault in enumerate(chosen):
        expected, usual = undisturbed[fault.backend]
        try:
            weights, seconds = fault.play(root / str(number))
            assert weights == expected, f"other weights: {weights[:12]}"
            assert seconds - usual <= ALLOWED_DELAY, f"{seconds - usual:+.0f} s"
        except Exception:
            failures += 1
            print(f"{fault}: FAILED, logs in {root / str(number)}\n{traceback.format_exc()}")
        else:
            shutil.rmtree(root / str(number))
            print(f"{fault}: same weights, {seconds - usual:+.0f} s", flush=True)
    if failures:
        sys.exit(f"{failures} of {len(chosen)} failed.")
    shutil.rmtree(root)


if __name__ == "__main__":
    main(sys.argv[1:])
