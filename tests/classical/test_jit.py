"""Numba's cache may be corrupt, and a user's function may read Python values that change."""

import numba
import pytest

import rlzoo
from rlzoo import numba_cache
from rlzoo.classical import jit
from rlzoo.classical.td import OneStepControl

OFFSET = 1.0


@jit.mark_jitable
def get_offset():
    return OFFSET


def add_offset(x):
    return x + get_offset()


def double(x):
    return 2 * x


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("RLZOO_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(numba_cache, "_entry_points", {})
    return tmp_path / "cache"


def compile_double():
    numba_cache._entry_points.clear()  # as in a new process
    return numba_cache.compile_with_cache(double, (numba.float64,), "double")


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("size", [0, 100])
def test_truncated_cache_file_is_rewritten(cache_directory, suffix, size):
    compile_double()
    (path,) = cache_directory.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:size])
    assert compile_double()(2.0) == 4
    assert path.stat().st_size > 100


def test_unwritable_cache_directory_is_skipped(cache_directory):
    cache_directory.write_text("a file, so that even root cannot create a directory in it")
    assert compile_double()(2.0) == 4


def test_changed_global_runs_as_plain_python(cache_directory, monkeypatch, caplog):
    runtime = jit.Jit("compiled")
    function = runtime.compile(add_offset, 0.0)
    assert (function(1.0), runtime.eager_functions) == (2, [])
    monkeypatch.setitem(globals(), "OFFSET", 5.0)
    assert [function(1.0), function(2.0)] == [6, 7]
    assert runtime.eager_functions == ["add_offset"]
    assert len(caplog.messages) == 1
    assert "OFFSET has changed" in caplog.text
    assert jit.Jit("compiled").compile(add_offset, 0.0)(1.0) == 6  # a later run in this process


def test_cache_key_depends_on_closure_values(cache_directory):
    def build_scale(factor):
        return lambda x: factor * x

    assert [jit.Jit("compiled").compile(build_scale(x), 0.0)(1.0) for x in (2, 3)] == [2, 3]


class ChangesGamma(OneStepControl):
    def run_iteration(self, progress):
        self.gamma = 0.5
        return super().run_iteration(progress)


def test_assignment_to_gamma_is_rejected_by_name(train):
    with pytest.raises(rlzoo.InputError, match=r"algo\.gamma cannot change"):
        train("q_learning", "FrozenLake-v1", algo___target_=f"{__name__}.ChangesGamma")
