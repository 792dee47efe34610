"""Tests for the pytest plugin to judge. The comments are for the tests of that."""

import pytest
import torch

kept = []


def make(kibibytes):
    return torch.randn(kibibytes, 1024, device="cuda")


@pytest.mark.limit_gpu_leak
def test_leaks():
    kept.append(torch.randn(64, 1024, device="cuda"))  # leak


@pytest.mark.limit_gpu_leak
def test_frees_what_an_earlier_test_kept():
    kept.clear()
    cycle = [make(64)]
    cycle.append(cycle)


@pytest.mark.limit_gpu_peak("1 MiB")
def test_holds_too_much():
    assert [torch.randn(512, 1024, device="cuda") for _ in range(3)]  # peak


@pytest.mark.limit_gpu_peak(size=1 << 20)
@pytest.mark.parametrize("number", [*range(20), "[*] a"])
def test_holds_little(number):
    for _ in range(3):
        make(512)


@pytest.mark.limit_gpu_syncs(2)
def test_waits_too_often():
    for _ in range(3):
        make(1).item()  # wait


@pytest.mark.limit_gpu_syncs(3)
def test_waits_as_often_as_it_may():
    for _ in range(3):
        make(1).item()


@pytest.mark.limit_gpu_peak("lots")
def test_has_a_bad_size():
    pass


@pytest.mark.limit_gpu_syncs
def test_has_no_count():
    pass


@pytest.mark.limit_gpu_leak
def test_fails_by_itself():
    kept.append(make(1))
    raise KeyError("its own")


@pytest.mark.xfail(strict=False)
@pytest.mark.limit_gpu_leak
def test_is_known_to_leak():
    kept.append(make(1))
