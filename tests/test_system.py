"""CPU and memory counts obey container and shell limits."""

import sys

import joblib
import pytest
from support import run_command

from rlzoo.system import get_core_count, read_cgroup_headroom

VERSION_1 = {
    "proc/self/cgroup": "4:memory:/slurm/job/step\n3:cpuset:/\n",
    "sys/fs/cgroup/memory/slurm/job/memory.limit_in_bytes": "4000\n",
    "sys/fs/cgroup/memory/slurm/job/memory.stat": "rss 1\ntotal_cache 900\ntotal_rss 1000\n",
}
VERSION_2 = {
    "proc/self/cgroup": "0::/job/step\n",
    "sys/fs/cgroup/job/step/memory.max": "max\n",
    "sys/fs/cgroup/job/step/memory.stat": "anon 1000\n",
    "sys/fs/cgroup/job/memory.max": "4000\n",
    "sys/fs/cgroup/job/memory.stat": "anon 1000\nfile 900\nanon_thp 5\n",
}


@pytest.mark.parametrize(
    ("files", "expected"), [(VERSION_1, [3000]), (VERSION_2, [3000]), ({}, [])]
)
def test_cgroup_headroom_is_the_limit_minus_anonymous_memory(tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(read_cgroup_headroom(tmp_path)) == expected


def test_available_memory_obeys_the_address_space_limit():
    code = "import resource; from rlzoo.system import get_available_memory; "
    code += "resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9)); print(get_available_memory())"
    assert 0 < int(run_command([sys.executable, "-c", code]).stdout) < 10**9


def test_core_count_is_the_quota_that_joblib_reads(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 37)
    assert get_core_count() == 37
