"""Runs the commands of the README and the tutorial, and checks the docs' links and JSON keys."""

import http.client
import itertools
import json
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import conda
import pytest
from harness import CUTRACE, PROGRAMS, ROOT, SIMULATOR, environment, execute, output_of
from test_wheel import wheel

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
FIXTURES = sorted((ROOT / "tests/fixtures").rglob("*.pftrace"))
CODE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

# The first two install Debian packages and run make in the checkout, and one of them runs this.
SCRIPTS = ("scripts/demo", "scripts/test")
# `make test` has run this already, and the copy of the checkout holds what it built.
BUILDS = "make wheel"

# The fixtures are these commands' traces from a GPU, and `run` ends by printing their report.
RECORDED = {
    "cutrace run docs/tutorial/train.py": "cutrace report slow.pftrace",
    "cutrace run -o slow.pftrace train.py": "cutrace report slow.pftrace",
}
NOT_IN_A_TRACE = re.compile(r"\d+ hits|cutrace: wrote .*")
# No fixture holds their output, so it is checked only on the simulated driver, without its figures.
NEED_A_GPU = ("cutrace doctor", "python -m pytest")

# Where a page shows such a line after some commands, they must really print it. The figures differ
# on the simulated driver, and so does the order of the findings.
FINDINGS = [
    r"\d\. A loop keeps waiting.*\n(   .*\n)*?   Where: <genexpr> at \S*train.py:14",
    r"\d\. Memory keeps growing\n(   .*\n)*?   Where: train_step at \S*train.py:9",
]
KEY_LINES = {
    "README.md": FINDINGS,
    "docs/tutorial.md": [
        r"ok +tracing +a test program's call was traced",
        *FINDINGS,
        r"Steps: 400, with a median of",
        r" 102,400 .* train.py:14 <genexpr>",
        r"Growing steadily\n( .*\n){2} +train_step  at \S*train.py:9",
        r"400 tensors of .*\n +train_step  at \S*train.py:9",
        r"B is [\d.]+ times as fast as A",
        r"better  Peak memory",
        r"leaked .*, and the limit is 1.00 MiB.\n.* from:\n +train_step  at \S*train.py:9",
        r"256 times, and the limit is 1.\n  256 from:\n +<genexpr>  at \S*train.py:14",
        r"\n1 failed",
        r"\n1 passed",
    ],
}


def with_whole_paths(text):
    """A finding's place is wrapped if the temporary folder's path is long."""
    wrapped = r"(Where: .*)((\n {10}\S.*)+)"
    return re.sub(wrapped, lambda place: f"{place[1]} {''.join(place[2].split())}", text)


class Shell:
    """A user with a copy of the checkout, in a fresh environment that has PyTorch and pytest."""

    def __init__(self, home):
        self.folder = home / "checkout"
        shutil.copytree(DOCS / "tutorial", self.folder / "docs/tutorial")
        (self.folder / "build").mkdir()
        shutil.copy(wheel(), self.folder / "build")
        output_of(conda.install("python-3.11") / "bin/python", "-m", "venv", home / "venv")
        (packages,) = (home / "venv").glob("lib/python3.11/site-packages")
        (packages / "pytest.pth").write_text(str(Path(pytest.__file__).parent.parent))
        self.env = {
            "HOME": home,
            "TMPDIR": home,
            "PATH": f"{home}/venv/bin:/usr/bin:/bin",
            "PYTHONPATH": ROOT / "tests/python/site-packages",
            "LD_LIBRARY_PATH": f"{SIMULATOR}:{PROGRAMS}",
            "COLUMNS": 1000,
            "PYTHONDONTWRITEBYTECODE": 1,
            "PIP_NO_INDEX": 1,
            "PIP_REQUIRE_VIRTUALENV": 1,
            "PYTEST_ADDOPTS": None,
        }

    def run(self, line):
        """What it printed. A comment gives any exit status but 0."""
        command, _, comment = (part.strip() for part in line.partition(" # "))
        if command in SCRIPTS:
            assert os.access(ROOT / command, os.X_OK)
        elif command == BUILDS:
            assert list(self.folder.glob("build/cutrace-*.whl"))
        elif command.startswith("cd "):
            self.folder = Path(self.execute(f"{command} && pwd").strip())
        elif command.startswith("cutrace view "):
            self.view(command)
        else:
            return self.execute(command, *map(int, re.findall(r"exits with (\d+)", comment)))
        return ""

    def execute(self, command, status=0):
        done = execute(["bash", "-c", command], self.env, cwd=self.folder)
        assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
        return with_whole_paths(done.stdout + done.stderr)

    def view(self, command):
        """The server does not end by itself, so it is asked for its page and then stopped."""
        words = ["bash", "-c", f"exec {command} --no-open"]
        options = {"env": environment(**self.env), "cwd": self.folder, "text": True}
        with subprocess.Popen(words, stdout=subprocess.PIPE, **options) as server:
            try:
                address = urlsplit(server.stdout.readline().strip())
                assert address.port, command
                with closing(http.client.HTTPConnection(address.hostname, address.port)) as link:
                    link.request("GET", address.path)
                    assert link.getresponse().status == 200
            finally:
                server.terminate()
        assert server.returncode == 0


@pytest.fixture
def shell():
    # The report would break a path as long as tmp_path across two lines.
    with tempfile.TemporaryDirectory() as home:
        yield Shell(Path(home))


@pytest.mark.parametrize("page", KEY_LINES)
def test_a_pages_commands_print_what_it_shows(shell, start, page):
    printed, checked = "", []
    start().do("launch 1")  # `cutrace hang` needs a running job.
    for language, text in CODE.findall((ROOT / page).read_text()):
        if language == "sh":
            printed = "".join(shell.run(line) for line in text.splitlines())
        elif not language:
            shown = [pattern for pattern in KEY_LINES[page] if re.search(pattern, text)]
            assert shown, f"nothing checks this output:\n{text}"
            assert [pattern for pattern in shown if not re.search(pattern, printed)] == [], printed
            checked += shown
    assert checked == KEY_LINES[page]


def pattern_of(shown):
    """Whole lines, in order. `...` stands for any lines, or for the rest of one."""
    parts = [
        r"(.*\n)*?" if line == "..." else re.escape(line).replace(re.escape(" ..."), ".*") + r"\n"
        for line in shown
    ]
    return re.compile("^" + "".join(parts), re.MULTILINE)


def printed_for_the_fixtures(command):
    words = RECORDED.get(command, command).split()[1:]
    printed = output_of(CUTRACE, *words, cwd=ROOT / "tests/fixtures/jobs", env={"COLUMNS": 100})
    return re.sub(r"\S*/(?=(train|fixed)\.py)", "", printed)


@pytest.mark.parametrize(("page", "count"), [("README.md", 1), ("docs/tutorial.md", 4)])
def test_a_page_shows_what_the_real_traces_give(page, count):
    blocks, checked = CODE.findall((ROOT / page).read_text()), 0
    for (_, commands), (language, text) in itertools.pairwise(blocks):
        command = commands.splitlines()[-1]
        if not language and not command.startswith(NEED_A_GPU):
            shown = [line for line in text.splitlines() if not NOT_IN_A_TRACE.fullmatch(line)]
            printed = printed_for_the_fixtures(command)
            assert pattern_of(shown).search(printed), f"{text}\nis not in\n{printed}"
            checked += 1
    assert checked == count


def test_the_tutorial_lists_its_programs_as_they_are():
    blocks = CODE.findall((DOCS / "tutorial.md").read_text())
    slow, test, fixed = (
        (DOCS / f"tutorial/{name}.py").read_text() for name in ("train", "test_train", "fixed")
    )
    assert [text for language, text in blocks if language == "python"] == [slow, test]
    (change,) = (text for language, text in blocks if language == "diff")
    for line in change.splitlines():
        assert (line[1:] in slow, line[1:] in fixed) == (line[0] == "-", line[0] == "+"), line


def prose_of(page):
    return CODE.sub("", page.read_text())


def anchors_of(page):
    """As GitHub makes them."""
    titles = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links_of(page):
    """Each relative link's file and anchor."""
    links = map(urlsplit, re.findall(r"\]\(([^)]+)\)", prose_of(page)))
    return [
        ((page.parent / (link.path or page.name)).resolve(), link.fragment)
        for link in links
        if not link.scheme
    ]


def test_every_link_resolves():
    links = [(page.name, *link) for page in PAGES for link in links_of(page)]
    assert any(anchor for _, _, anchor in links)
    assert [
        (page, target, anchor)
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) - {target for target, _ in links_of(PAGES[0])} == set()


def keys_in(text):
    return set(re.findall(r"`(\w+)`", text))


def documented_keys(verb):
    sections = re.split(r"^## (.*)\n", (DOCS / "json.md").read_text(), flags=re.MULTILINE)
    texts = dict(zip(sections[1::2], sections[2::2], strict=True))
    return keys_in(texts["Shared objects"] + texts[f"`{verb}`"])


def printed_keys(*arguments):
    """Those of `args` are the driver's own names, and are left out."""
    done = execute([CUTRACE, *arguments], {"LD_LIBRARY_PATH": SIMULATOR})
    assert done.returncode == 0, done.stderr
    is_lines = arguments[0] == "export"
    values = [
        json.loads(text) for text in (done.stdout.splitlines() if is_lines else [done.stdout])
    ]
    keys = set()
    while values:
        value = values.pop()
        if isinstance(value, dict):
            keys.update(value)
            values += (item for key, item in value.items() if key != "args")
        elif isinstance(value, list):
            values += value
    assert keys
    return keys


@pytest.mark.parametrize(
    "command",
    [
        *("report", "leaks", "leaks --peak", "ranges", "hang"),
        *(f"hotspots --by {by}" for by in ("line", "layer", "operator", "kernel", "graph")),
    ],
)
def test_the_keys_of_an_analysis_are_documented(command):
    verb, *options = command.split()
    assert printed_keys(verb, "--json", *options, *FIXTURES) - documented_keys(verb) == set()


def test_the_keys_of_the_other_verbs_are_documented(tmp_path, start):
    start().do("launch 1")
    # Each call is a row, with the same keys in a large trace as in a small one.
    small = [trace for trace in FIXTURES if trace.stat().st_size < 50_000]
    pair = [ROOT / f"tests/fixtures/format-1-h200-{name}.pftrace" for name in ("healthy", "item")]
    for verb, *arguments in [
        ("dump", "--json", "--timeline", "--samples", "--stacks", *small),
        ("export", "--format=jsonl", "--output=-", *small),
        ("merge", "--json", "-o", tmp_path / "merged.pftrace", *small),
        ("diff", "--json", *pair),
        ("top", "--json", "--interval=10ms"),
        ("doctor", "--json", "--dry-run"),
    ]:
        assert printed_keys(verb, *arguments) - documented_keys(verb) == set(), verb


def test_the_keys_that_no_fixture_has_are_documented():
    sources = [*ROOT.glob("src/output/**/*.c"), *ROOT.glob("src/cli/**/*.c")]
    # That format is Chrome's.
    code = "".join(path.read_text() for path in sources if path.name != "export_chrome.c")
    keys = set(re.findall(r'\bjson_\w+\([^,()]+, "(\w+)"', code))
    assert {"suspects", "stuck", "pins"} <= keys
    assert keys - keys_in((DOCS / "json.md").read_text()) == set()
