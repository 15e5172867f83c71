"""How much memory the command may use. In a container that is less than the machine has."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

# Linux caps memory by control groups. These are a process's own groups, and the settings of all.
OWN_GROUPS = Path("/proc/self/cgroup")
ALL_GROUPS = Path("/sys/fs/cgroup")


def usable_memory() -> float:
    """In bytes: the machine's memory, or the lowest cap that a container or batch job is under."""
    limits = [psutil.virtual_memory().total]
    for path in _cap_files():
        with suppress(OSError, ValueError):  # without a cap, the file is absent or says "max"
            limits.append(int(path.read_text()))
    return float(min(limits))


def _cap_files() -> Iterator[Path]:
    """The files that may hold a cap: those of this process's group, and of each group above it."""
    try:
        lines = OWN_GROUPS.read_text().splitlines()
    except OSError:  # not Linux
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers:  # version 2 has one tree for everything
            tree = ALL_GROUPS
            file = "memory.max"
        elif "memory" in controllers.split(","):
            tree = ALL_GROUPS / "memory"
            file = "memory.limit_in_bytes"
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            yield tree / folder / file
