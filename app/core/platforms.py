"""Where pneumofed runs: where its dependencies have wheels, and its POSIX calls exist.

The Makefile runs this file before anything is installed, so any Python 3 must understand it.
"""

import platform
import sys

OLDEST_PYTHON, NEWEST_PYTHON = (3, 11), (3, 13)
_OLDEST_SYSTEMS = {
    ("Linux with glibc", "x86_64"): (2, 28),
    ("Linux with glibc", "aarch64"): (2, 35),
    ("macOS", "arm64"): (14,),
}


def require_supported() -> None:
    system, release = platform.system(), ""
    if system == "Linux":
        library, release = platform.libc_ver()
        system = "Linux with glibc" if library == "glibc" else "Linux without glibc"
    elif system == "Darwin":
        system, release = "macOS", platform.mac_ver()[0]
    fault = python_fault(sys.version_info[:2]) or system_fault(system, release, platform.machine())
    if fault:
        sys.exit("Error: " + fault)


def python_fault(version: "tuple[int, ...]") -> "str | None":
    if OLDEST_PYTHON <= version <= NEWEST_PYTHON:
        return None
    return (
        f"pneumofed needs Python {_dotted(OLDEST_PYTHON)} to {_dotted(NEWEST_PYTHON)}, and this is "
        f"{_dotted(version)}. Use another, as in: make PYTHON=python{_dotted(OLDEST_PYTHON)}"
    )


def system_fault(system: str, release: str, processor: str) -> "str | None":
    oldest = _OLDEST_SYSTEMS.get((system, processor))
    if oldest and tuple(int(part) for part in release.split(".")[:2]) >= oldest:
        return None
    choices = ", or ".join(
        f"{name} {_dotted(version)} or later on {kind}"
        for (name, kind), version in _OLDEST_SYSTEMS.items()
    )
    found = f"{system} {release}".strip()
    return f"pneumofed does not run on {found} on {processor}. It needs {choices}."


def _dotted(version: "tuple[int, ...]") -> str:
    return ".".join(map(str, version))


if __name__ == "__main__":
    require_supported()
