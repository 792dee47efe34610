"""Four faults in a PyTorch training loop: the top finding names each, and `diff` shows the gain."""

import sys

import pytest
from harness import LIBRARY, cutrace_json, marked_line, run_in
from toolkit import HERE

SCRIPT = HERE / "workloads/torch_faults.py"
FAULTS = {
    "item": ("sync_in_loop", "item"),
    "loader": ("slow_input", "batch"),
    "unpinned": ("pageable_copy", "batch"),
    "cache": ("allocation_churn", "cache"),
}


def train(folder, fault, **env):
    done = run_in(folder, [sys.executable, SCRIPT, fault, 150], {"LD_PRELOAD": LIBRARY, **env})
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    done = train(tmp_path_factory.mktemp("answers") / "healthy", "healthy")
    assert done.report()["findings"] == []
    return done.trace


@pytest.mark.parametrize("fault", FAULTS)
def test_the_top_finding_names_the_fault_and_its_line(tmp_path, healthy, fault):
    rule, mark = FAULTS[fault]
    done = train(tmp_path / "default", fault)
    assert cutrace_json("diff", done.trace, healthy)["run"][0]["verdict"] == "better"
    top = done.report()["findings"][0]
    assert top["rule"] == rule
    if top["setting"]:
        name, value = top["setting"].split("=")
        top = train(tmp_path / "again", fault, **{name: value}).report()["findings"][0]
    assert (top["rule"], top["stack"][0]["line"]) == (rule, marked_line(SCRIPT, mark))
