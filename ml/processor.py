"""What this machine's processor can do."""

import functools
from pathlib import Path


@functools.cache
def features() -> frozenset[str]:
    """Its instruction sets, as Linux names them. Empty on other systems."""
    try:
        with Path("/proc/cpuinfo").open() as lines:
            listed = next((each for each in lines if each.startswith(("flags", "Features"))), "")
    except OSError:
        return frozenset()
    return frozenset(listed.partition(":")[2].split())


def has_bf16() -> bool:
    """Without these instructions bf16 is emulated, which is slower than fp32."""
    return not features().isdisjoint({"avx512_bf16", "amx_bf16"})
