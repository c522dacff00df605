"""A container's CPU quota, from Linux's control groups (cgroup v2 and v1).

joblib's `cpu_count` reads only the top group, so it misses the quota of a nested one, such as a
systemd service's.
"""

import os
from collections.abc import Iterator
from functools import cache
from math import inf
from pathlib import Path


@cache
def cpu_quota(process: Path = Path("/proc/self")) -> float:
    """How many cores' worth of time the process may use; infinity if nothing limits it."""
    try:
        return min(map(_quota_of, _groups(process)), default=inf)
    except (OSError, ValueError):  # not Linux, or a sandbox that hides these files
        return inf


def _groups(process: Path) -> Iterator[Path]:
    """The folder of each group that holds the process. Every one's quota applies."""
    own = {}
    for line in os.fsdecode((process / "cgroup").read_bytes()).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(group)
    for line in os.fsdecode((process / "mountinfo").read_bytes()).splitlines():
        mount, _, file_system = line.partition(" - ")
        root, mount_point = mount.split()[3:5]
        own_group = own.get(file_system.split()[0])
        # A container often mounts just its own part of the hierarchy, which starts at `root`.
        if own_group and own_group.is_relative_to(root):
            below = own_group.relative_to(root)
            yield from (mount_point / folder for folder in (below, *below.parents))


def _quota_of(group: Path) -> float:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # v2, v1
        if (group / names[0]).exists():
            quota, period = " ".join((group / name).read_text() for name in names).split()
            return inf if quota in ("max", "-1") else int(quota) / int(period)
    return inf
