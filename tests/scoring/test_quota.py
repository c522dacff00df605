"""CPU quotas, on made-up /proc and /sys files."""

import os
from math import inf

import pytest

from gbdtlr_export.scoring import threads
from gbdtlr_export.scoring.quota import cpu_quota


def quota_with(folder, groups, mounts, files):
    lines = ["20 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw"]
    lines += [f"30 20 0:9 {root} {folder / at} rw - {kind} cgroup rw" for kind, root, at in mounts]
    for name, text in (files | {"cgroup": groups, "mountinfo": "\n".join(lines)}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    return cpu_quota(folder)


@pytest.mark.parametrize(
    ("group", "root", "limits", "expected"),
    [
        ("/", "/", {".": 150_000}, 1.5),
        ("/", "/", {".": None}, inf),
        ("/", "/", {}, inf),
        ("/pod/app", "/", {"pod": None, "pod/app": 50_000}, 0.5),
        ("/pod/app", "/", {"pod": 200_000, "pod/app": 800_000, "other": 1000}, 2),
        ("/pod/a:b", "/", {".": 300_000, "pod/a:b": None}, 3),
        ("/docker/1f", "/docker/1f", {".": 400_000}, 4),
        ("/docker/1f/job", "/docker/1f", {".": 400_000, "job": 100_000}, 1),
        ("/elsewhere", "/docker/1f", {".": 400_000}, inf),
    ],
)
@pytest.mark.parametrize("version", [1, 2])
def test_the_tightest_group_around_the_process_decides(
    tmp_path, version, group, root, limits, expected
):
    if version == 2:
        groups, mounts = f"0::{group}", [("cgroup2", root, "cpu")]
        files = {f"cpu/{at}/cpu.max": f"{limit or 'max'} 100000" for at, limit in limits.items()}
    else:
        groups = f"4:cpu,cpuacct:{group}\n3:cpuset:/other\n1:name=systemd:/other\n0::/"
        mounts = [("cgroup", "/", "cpuset"), ("cgroup", root, "cpu"), ("cgroup2", "/", "unified")]
        files = {f"cpu/{at}/cpu.cfs_quota_us": str(limit or -1) for at, limit in limits.items()}
        files |= {f"cpu/{at}/cpu.cfs_period_us": "100000" for at in limits}
    assert quota_with(tmp_path, groups, mounts, files) == expected


def test_there_is_no_quota_without_control_groups(tmp_path):
    assert cpu_quota(tmp_path) == inf


@pytest.mark.parametrize(("quota", "expected"), [(0.1, 1), (2, 2), (2.5, 3), (99, 64), (inf, 64)])
def test_threads_cover_the_quota_and_no_more(monkeypatch, quota, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "cpu_quota", lambda: quota)
    assert threads.usable_cores() == expected
