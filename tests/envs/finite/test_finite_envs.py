"""FiniteMDP, GridWorld and RandomWalk."""

import io
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rlzoo
from rlzoo.envs.finite.array_files import load_npy, load_npz
from rlzoo.envs.finite.gridworld import GridWorld
from rlzoo.envs.finite.mdp import FiniteMDP


@pytest.mark.parametrize("name", ["RandomWalk", "GridWorld", "WindyGridWorld", "FiniteMDP"])
def test_env_passes_gymnasium_checker(name):
    arrays = {"transitions": np.full((2, 2, 2), 0.5), "rewards": np.eye(2)}
    check_env(gym.make(f"rlzoo/{name}-v0", **arrays if name == "FiniteMDP" else {}).unwrapped)


def test_mdp_file_is_sampled_with_its_probabilities():
    transitions = [[[0.2, 0, 0.8]], [[0, 0, 1]], [[0, 0, 0]]]
    rewards, initial = [[3], [5], [0]], [0.25, 0.75, 0]
    np.savez("my.npz", transitions=transitions, rewards=rewards, terminal=[2], initial=initial)
    env = gym.make("rlzoo/FiniteMDP-v0", path="my.npz")
    env.reset(seed=0)
    outcomes = [(env.reset()[0], *env.step(0)[:3]) for _ in range(4000)]
    frequencies = {outcome: outcomes.count(outcome) / len(outcomes) for outcome in set(outcomes)}
    expected = {(0, 0, 3, False): 0.05, (0, 2, 3, True): 0.2, (1, 2, 5, True): 0.75}
    assert frequencies == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"transitions": np.ones((3, 2, 2))}, r"not \[states, actions, states\]"),
        ({"transitions": np.zeros((2, 1, 2))}, "sum to 0, not 1"),
        ({"rewards": [1, 2, 3]}, "rewards has shape"),
        ({"terminal": [5]}, "terminal must list states below 2"),
        ({"terminal": [0]}, "start in a terminal state"),
        ({"rewards": [["a"], ["b"]]}, "malformed"),
        ({"initial": 2}, "start distribution"),
        ({"path": "missing.npz"}, "No such file"),
    ],
)
def test_invalid_arrays_are_rejected(arrays, message):
    with pytest.raises(rlzoo.InputError, match=message):
        FiniteMDP(**{"transitions": np.full((2, 1, 2), 0.5), "rewards": [[0], [1]]} | arrays)


def test_cliff_layout_matches_gymnasium_cliff_walking():
    actual = GridWorld(["." * 12] * 3 + ["S" + "C" * 10 + "G"]).P
    expected = gym.make("CliffWalking-v1").unwrapped.P
    assert all(actual[state] == expected[state] for state in range(37))


def test_transitions_combine_wind_walls_and_slip():
    table = GridWorld("#.G/..#/S..", wind=[2, 2, 0], slip=0.2).P
    assert table[6][1] == [(0.8, 1, -1, False), (0.1, 3, -1, False), (0.1, 3, -1, False)]
    assert table[1][1][0] == (0.8, 2, -1, True)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffS.#\r\n\r\n..G\r\n",
        "s . #\n. . g",
        "S;.;#\n.;.;G\n;;\n",
        'sep=,\r\n"S",".","#",\r\n".",".","G",\r\n',
        "\tS\t.\t#\n\t.\t.\tG\n",
        "S.#\n    ..G\n",
    ],
)
def test_layout_file_accepts_bom_crlf_and_delimiters(text):
    Path("grid.txt").write_bytes(text.encode())
    assert GridWorld(path="grid.txt").P == GridWorld("S.# / ..G").P


@pytest.mark.parametrize(
    "text",
    [
        "S,,#\n,#,G",
        "S;;G\n#;;#",
        "S\t\t#\n#\t\tG",
        ",S,#\n#,G,",
        "S ##\n## G",
        " S#\n#G ",
        "S #\n #G",
    ],
)
def test_blank_cell_is_rejected_even_if_every_row_has_one(text):
    Path("grid.txt").write_text(text)
    with pytest.raises(rlzoo.InputError, match=r"Row \d of the grid has a blank cell"):
        GridWorld(path="grid.txt")


@pytest.mark.parametrize("dtype", ["<f8", "|u1"])
def test_array_size_is_limited_by_its_header(dtype):
    header = {"descr": dtype, "fortran_order": False, "shape": (12_500, 2, 12_500)}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    Path("large.npy").write_bytes(buffer.getvalue())
    with zipfile.ZipFile("large.npz", "w") as archive:
        archive.write("large.npy", "transitions.npy")
    for load, path in (load_npy, "large.npy"), (FiniteMDP, "large.npz"):
        with pytest.raises(rlzoo.InputError, match=r"2.5 GB, over the limit of 1 GB"):
            load(path=Path(path))


def test_corrupt_npz_is_rejected_or_unchanged():
    np.savez_compressed("valid.npz", rewards=(rewards := np.arange(20.0)))
    content = Path("valid.npz").read_bytes()
    for index in range(len(content)):
        flipped = content[:index] + bytes([content[index] ^ 0x41]) + content[index + 1 :]
        for corrupt in flipped, content[:index]:
            (path := Path("corrupt.npz")).write_bytes(corrupt)
            try:
                arrays = load_npz(path)
            except rlzoo.InputError as error:
                assert "corrupt.npz" in str(error)
            else:
                assert all((array == rewards).all() for array in arrays.values())


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04", b"\x93NUMPY\x01\x00\x04\x00{'(\n"])
def test_corrupt_npy_is_rejected(content):
    (path := Path("corrupt.npy")).write_bytes(content)
    with pytest.raises(rlzoo.InputError, match=r"not a valid \.npy file"):
        load_npy(path)


@pytest.mark.parametrize("states", [0, 10**9])
def test_random_walk_rejects_a_state_count_outside_its_limits(states):
    with pytest.raises(rlzoo.InputError, match="from 1 to 10,000,000"):
        gym.make("rlzoo/RandomWalk-v0", states=states)
