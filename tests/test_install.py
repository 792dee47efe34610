"""Installs from the tarball, the package and a clone, outside the checkout, and uses each."""

import contextlib
import http.client
import json
import os
import platform
import re
import shutil
import subprocess
from urllib.parse import urlsplit

import pytest
from harness import (
    CUTRACE,
    PROGRAMS,
    ROOT,
    SIMULATOR,
    SIMULATOR_SOURCES,
    counts,
    cutrace,
    execute,
    invocation,
    marked_line,
    output_of,
)
from test_stacks import NATIVE, build_program, stacks_by_size

ARCH = platform.machine()
VERSION = re.search(r'CUTRACE_VERSION "(.*)"', (ROOT / "src/base/common.h").read_text())[1]


def succeed(*command, env=None, **options):
    return output_of(*command, env={"MAKEFLAGS": None, **(env or {})}, timeout=900, **options)


def built(pattern):
    found = list((ROOT / "build").glob(pattern))
    if not found:
        pytest.skip("needs micromamba, for `make dist deb`")
    return found[0]


def do_the_main_job(prefix, folder, *loader):
    program = [*loader, prefix / "bin/cutrace"]
    assert re.fullmatch(
        rf"cutrace {VERSION} \(trace format \d+, CUDA \d+\.\d+ table\)\n",
        succeed(*program, "--version"),
    )
    demo = [shutil.copy(PROGRAMS / "demo", folder), "demo"]
    env = {"LD_LIBRARY_PATH": SIMULATOR}
    succeed(*program, "run", "-o", "demo", "--", *demo, env=env, cwd=folder)
    report = json.loads(succeed(*program, "report", "--json", folder / "demo.pftrace"))
    assert counts(report["kernels"]) == {"add_one": 200}
    succeed(*program, "view", "--html", folder / "page.html", folder / "demo.pftrace")
    assert "Leon Sorokin" in (folder / "page.html").read_text()
    documents = {path.name for path in (prefix / "share/doc/cutrace").rglob("*")}
    terms = {f"{name}.txt" for name in (ROOT / "scripts/libraries.txt").read_text().split()}
    assert {
        "LICENSE",
        "NOTICE",
        "LGPL-2.1",
        "LGPL-3",
        "viewer.txt",
        "usage.md",
        *terms,
    } <= documents
    sources = (prefix / "share/doc/cutrace/licenses/sources.txt").read_text()
    assert len(re.findall(r"^(elfutils|libmicrohttpd)=\d", sources, re.M)) == 2
    assert (prefix / "share/bash-completion/completions/cutrace").exists()


def unpack(folder):
    succeed("tar", "-xf", built(f"cutrace-{VERSION}-linux-{ARCH}.tar.gz"), "-C", folder)
    return next(folder.glob("cutrace-*")).rename(folder / "moved")


def test_the_tarball(tmp_path):
    prefix = unpack(tmp_path)
    do_the_main_job(prefix, tmp_path)
    for binary in ("bin/cutrace", "lib/libcutrace.so"):
        assert bytes(ROOT) + b"/" not in (prefix / binary).read_bytes()


def test_the_tarball_on_glibc_2_28(tmp_path):
    prefix, sysroot = unpack(tmp_path), built(f"sysroot/{ARCH}/*/sysroot")
    loader = [sysroot / "lib64/ld-2.28.so", "--library-path", f"{sysroot}/lib64:{tmp_path}"]
    compiler = succeed(ROOT / "scripts/sysroot", ARCH, sysroot.parent.parent).split()
    build = [*compiler, "-D_GNU_SOURCE", f"-I{ROOT}/src", "-w", "-pthread"]
    flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1,-Bsymbolic"]
    succeed(*build, *flags, *SIMULATOR_SOURCES, "-o", tmp_path / "libcuda.so.1")
    sources = [ROOT / f"tests/programs/{name}.c" for name in ("scenario", "demo")]
    succeed(*build, *sources, tmp_path / "libcuda.so.1", "-o", tmp_path / "demo")

    env = {"LD_PRELOAD": prefix / "lib/libcutrace.so", "CUTRACE_OUTPUT": tmp_path / "old"}
    succeed(*loader, tmp_path / "demo", "demo", env=env)
    report = succeed(*loader, prefix / "bin/cutrace", "report", "--json", tmp_path / "old.pftrace")
    assert counts(json.loads(report)["kernels"], "timed") == {"add_one": 200}


@contextlib.contextmanager
def serving(*command, **env):
    """Yields a function from a route to the status and body of its answer."""
    words, env = invocation(command, env)
    with subprocess.Popen(words, env=env, stdout=subprocess.PIPE, text=True) as server:

        def get(route):
            with contextlib.closing(http.client.HTTPConnection(url.netloc, timeout=60)) as link:
                link.request("GET", url.path + route)
                answer = link.getresponse()
                return answer.status, answer.read()

        try:
            url = urlsplit(server.stdout.readline().strip())
            assert url.hostname == "127.0.0.1"
            yield get
        finally:
            server.terminate()
    assert server.returncode == 0


def check_lines_and_viewer(command, trace):
    leaks = json.loads(succeed(*command, "leaks", "--json", trace))
    frame = stacks_by_size(leaks)[1][0]
    assert (frame["file"], frame["line"]) == (str(NATIVE), marked_line(NATIVE, "call"))
    with serving(*command, "view", "--no-open", trace) as get:
        (status, page), (_, names) = get(""), get("names")
    assert (status, b"Leon Sorokin" in page, NATIVE.name.encode() in names) == (200, True, True)


def test_the_tarball_gives_lines_and_serves_beside_nothing_but_glibc(run, tmp_path):
    root, glibc = tmp_path / "root", built(f"sysroot/{ARCH}/*/sysroot/lib64")
    contained = ["unshare", "--map-root-user", f"--root={root}"]
    if execute([*contained[:2], "true"]).returncode:
        pytest.skip("needs to make a user namespace")
    (root / "lib64").mkdir(parents=True)
    (root / "lib").symlink_to("lib64")
    for pattern in ("ld-linux-*", "libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0"):
        shutil.copy(next(glibc.glob(pattern)), root / "lib64")
    unpack(root)
    program, inside = build_program(tmp_path), root / tmp_path.relative_to("/")
    inside.mkdir(parents=True)
    shutil.copy(program, inside)
    shutil.copy(run.traced(program).trace, root / "run.pftrace")
    check_lines_and_viewer([*contained, "/moved/bin/cutrace"], "/run.pftrace")


def test_the_library_needs_only_glibc_and_shows_none_of_what_it_contains(tmp_path):
    library = unpack(tmp_path) / "lib/libcutrace.so"
    dynamic = succeed("readelf", "--dynamic", library)
    needed = set(re.findall(r"NEEDED.*\[(lib\w+)", dynamic))
    assert ("PATH" in dynamic, needed - {"libdl", "libpthread"}) == (False, {"libc"})
    exports = succeed("nm", "--dynamic", "--defined-only", library)
    assert re.findall(r" (?:ZSTD_|deflate|cplus_|dwarf_|elf_|MHD_)\w*", exports) == []


def test_the_command_in_the_notice_links_other_builds_of_the_libraries(run, tmp_path):
    prefix = unpack(tmp_path)
    notice = (prefix / "share/doc/cutrace/NOTICE").read_text()
    succeed("sh", "-c", re.search(r"^  cc .*?\n\n", notice, re.M | re.S)[0], cwd=prefix)
    assert "libmicrohttpd.so" in succeed("readelf", "--dynamic", prefix / "bin/cutrace")
    check_lines_and_viewer([prefix / "bin/cutrace"], run.traced(build_program(tmp_path)).trace)


SCARCE_MEMORY = """
#include <stdlib.h>
#include <unistd.h>
void *__libc_calloc(size_t, size_t);
void *calloc(size_t count, size_t size)
{
    // Only arrays: the server itself needs single objects, to take a request and to answer.
    int is_refused = count > 1 && size > 1 && access(getenv("SCARCE_WHILE"), F_OK) == 0;
    return is_refused ? NULL : __libc_calloc(count, size);
}
"""


def test_a_request_that_runs_out_of_memory_does_not_end_the_server(tmp_path):
    library, flag = tmp_path / "scarce.so", tmp_path / "flag"
    succeed("gcc", "-shared", "-fPIC", "-o", library, "-xc", "-", input=SCARCE_MEMORY)
    command = [CUTRACE, "view", "--no-open", ROOT / "tests/fixtures/format-1-h200-mistakes.pftrace"]
    with serving(*command, LD_PRELOAD=library, SCARCE_WHILE=flag) as get:
        flag.touch()
        assert get("window")[0] == 500
        flag.unlink()
        assert get("window")[0] == 200


def test_a_cut_of_a_trace_that_is_no_longer_one_is_an_error(tmp_path):
    trace = shutil.copy(ROOT / "tests/fixtures/format-1-h200-mistakes.pftrace", tmp_path)
    with serving(CUTRACE, "view", "--no-open", trace) as get:
        assert get("cut")[0] == 200
        with open(trace, "r+b") as file:
            file.write(bytes(100))
        assert get("cut")[0] == 500


def test_the_debian_package(tmp_path):
    root = tmp_path / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    dpkg = ["dpkg", f"--root={root}", "--force-not-root", "--force-depends", "--log=/dev/null"]
    # Slim images tell dpkg to leave documents out.
    path = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    package = f"cutrace_{VERSION}_{succeed('dpkg', '--print-architecture').strip()}.deb"
    succeed(*dpkg, "--path-include=*", "-i", built(package), env=path)
    do_the_main_job(root / "usr", tmp_path)
    succeed(*dpkg, "--purge", "cutrace", env=path)
    assert not (root / "usr").exists()


def clone_working_tree(folder):
    clone, origin = folder / "clone", folder / "origin.git"
    succeed("git", "init", "-q", "--bare", origin)
    git = ["git", f"--git-dir={origin}", f"--work-tree={ROOT}"]
    succeed(*git, "add", "-A", cwd=ROOT)
    succeed(*git, "-c", "user.name=test", "-c", "user.email=", "commit", "-qm", "The working tree")
    succeed("git", "clone", "-q", f"file://{origin}", clone)
    return clone


def test_a_clone_installs_moves_and_uninstalls(tmp_path):
    clone, stage = clone_working_tree(tmp_path), tmp_path / "a stage"
    # The other tests' build has the usual flags, which take three times as long.
    make = ["nice", "make", "-s", "-j2", "-C", clone, "PREFIX=/opt/tools", "CFLAGS=-O0"]
    succeed(*make, "install", f"DESTDIR={stage}")
    moved = stage.rename(tmp_path / "moved")
    shutil.rmtree(clone / "build")
    do_the_main_job(moved / "opt/tools", tmp_path)
    succeed(*make, "uninstall", f"DESTDIR={moved}")
    assert [path for path in moved.rglob("*") if not path.is_dir()] == []


def test_the_viewer_is_added_once_npm_is_there(tmp_path):
    plan = succeed("make", "-n", "-C", ROOT, "all", "NPM=npm", f"PAGE={tmp_path}/page.html")
    assert "node build.js" in plan
    assert "src/server/page.c" in plan


def test_the_manual_page_has_every_verb_and_variable():
    page = succeed(ROOT / "scripts/manual", CUTRACE)
    done = execute(["groff", "-man", "-Tascii", "-P-cbou", "-ww"], input=page)
    assert (done.returncode, done.stderr) == (0, "")
    for verb in re.findall(r"^  ([a-z]+)  ", cutrace("--help").stdout, re.M):
        assert f"usage: cutrace {verb}" in done.stdout
    variables = re.findall(r'"(CUTRACE_\w+)"', (ROOT / "src/base/settings/settings.c").read_text())
    assert len(variables) > 10
    assert [name for name in variables if name not in done.stdout] == []


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("re", ["report", "recover"]),
        ("leaks --f", ["--fail-on", "--from", "--full-stacks"]),
        ("run --gpu a", ["auto", "all"]),
        ("export --format ", ["sqlite", "csv", "jsonl", "chrome", "folded", "pprof"]),
        ("report ", []),
        ("run -- python --g", []),
    ],
)
def test_completion(line, offers):
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _cutrace "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    command = ["bash", "-c", script, ROOT / "scripts/completion.bash", CUTRACE, *line.split(" ")]
    assert subprocess.check_output(command, text=True).split() == offers
