"""With one hardware queue, events go only between launches that follow each other on a stream."""

import pytest

MS = 1_000_000


@pytest.mark.parametrize("queues", [1, 2])
@pytest.mark.parametrize(
    ("calls", "events", "timed"),
    [
        ("aaaaa", (7, 0), 3),
        ("ababab", (0, 0), 0),
        ("aaabaaa", (6, 0), 2),
        ("aaawaaa", (6, 0), 2),
        ("aapaa", (4, 0), 1),
        ("aaabbb", (3, 3), 2),
        # The event after the third kernel comes when that is long over.
        ("aaasaa", (7, 0), 2),
    ],
)
def test_only_work_between_two_neighbours_is_timed(run, queues, calls, events, timed):
    env = {"CUDA_DEVICE_MAX_CONNECTIONS": queues}
    traced = run.traced("linked", "calls_in_order", calls, env=env)
    # cutrace makes no stream of its own.
    assert tuple(map(int, traced.stderr.split())) == (*events, 2)
    kernels = traced.slices("gpu_kernel")
    assert len(kernels) == timed
    assert all(kernel["duration_ns"] >= 19 * MS for kernel in kernels)
    assert traced.slices("gpu_gap")
    (row,) = traced.report()["kernels"]
    assert row["count"] == sum(calls.count(letter) for letter in "abp")


def test_work_is_placed_after_its_predecessor(run):
    traced = run.traced(
        "linked", "calls_in_order", "a" * 10, env={"CUDA_DEVICE_MAX_CONNECTIONS": 1}
    )
    first_ns = traced.calls("--name", "cuLaunchKernel")[0]["start_ns"]
    done = traced.call("cuCtxSynchronize")
    last = max(traced.slices("gpu_kernel"), key=lambda kernel: kernel["start_ns"])
    assert first_ns + 7 * 20 * MS <= last["start_ns"]
    assert (
        last["start_ns"] + last["duration_ns"] <= done["start_ns"] + done["duration_ns"] - 19 * MS
    )
