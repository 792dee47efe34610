"""The viewer's server, and its page in a browser. The page's own tests are in viewer/tests."""

import contextlib
import http.client
import shutil
from pathlib import Path

import perfetto
import pytest
from harness import BUILD, CUTRACE, ROOT, cutrace, execute
from serving import serve
from worker import Worker, eventually

VIEWER = ROOT / "viewer"
REAL = ROOT / "tests/fixtures/format-1-h200-mistakes.pftrace"
pytestmark = pytest.mark.skipif(not shutil.which("npm"), reason="needs Node.js and npm")


def status_of(address, path, host="localhost:1234", method="GET"):
    with contextlib.closing(http.client.HTTPConnection(address.hostname, address.port)) as link:
        link.request(method, path, headers={"Host": host})
        answer = link.getresponse()
        answer.read()
        return answer.status


def test_the_server_wants_its_token_and_a_loopback_name():
    with serve(REAL, cli=BUILD / "asan/cutrace") as address, serve(REAL) as another:
        token = address.path
        assert (len(token), token == another.path) == (34, False)
        listening = [line.split()[1] for line in Path("/proc/net/tcp").read_text().splitlines()]
        assert f"0100007F:{address.port:04X}" in listening
        for route in ("", "run", "names", "window?from=9&to=2", f"window?from={1 << 70}", "cut"):
            assert status_of(address, token + route) == 200
        assert {status_of(address, token, host) for host in ("127.0.0.1", "[::1]:9")} == {200}
        strangers = ("example.test", "localhost.example.test", "127.0.0.1.test", "")
        assert {status_of(address, token, host) for host in strangers} == {403}
        assert {status_of(address, path) for path in ("/", "/run", token[:-2], another.path)} == {
            403
        }
        for route in ("../../etc/passwd", str(REAL), "names?process=1", "window?process=-1"):
            assert status_of(address, token + route) in (403, 404)
        assert status_of(address, token + "run", method="DELETE") == 404
        assert "cannot listen" in cutrace("view", "--port", address.port, REAL).stderr


def test_a_build_without_node_says_what_is_missing(tmp_path):
    shutil.copytree(
        BUILD / "obj/src", tmp_path / "obj/src", ignore=shutil.ignore_patterns("page.*", "*.d")
    )
    done = execute(
        ["make", "-s", f"BUILD={tmp_path}", f"PAGE={tmp_path}/none", "NPM=", tmp_path / "cutrace"],
        cwd=ROOT,
        env={"MAKEFLAGS": None},
    )
    assert done.returncode == 0, done.stderr
    done = execute([tmp_path / "cutrace", "view", REAL])
    assert (done.returncode, "needs Node.js" in done.stderr) == (1, True)


def npm_run(*script, **env):
    done = execute(["npm", "run", "--silent", *script], env, cwd=VIEWER, timeout=900)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr


def test_types_and_lint():
    npm_run("lint")


def record(run, folder):
    for rank in range(4):
        env = {"RANK": rank, "CUTRACE_OUTPUT": f"{folder}/straggler/"}
        run.traced("linked", "steps", 12, *((25, 5) if rank == 2 else (5, 25)), env=env)
    run.traced("linked", "faults", "new_kernel", env={"CUTRACE_OUTPUT": f"{folder}/fault/"})
    markup = "</script><img/src=x/onerror=alert`1`><!--"
    run.traced("linked", "launch_named", markup, env={"CUTRACE_OUTPUT": f"{folder}/markup/"})
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(Worker(folder / "stuck", RANK=rank)) for rank in range(3)]
        for rank, worker in enumerate(workers):
            worker.do(f"collectives {8 if rank == 1 else 9}", "stuck_collective").send("sync")
        eventually(
            lambda: all("recorder.c" in p["state"] for p in workers[0].read("hang")["processes"])
        )
    assert cutrace("recover").returncode == 0


@pytest.mark.parametrize("spec", ["views", "handover"])
def test_the_page_in_chromium(run, tmp_path, spec):
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs Chromium")
    record(run, tmp_path)
    output = f"--output={tmp_path}/results"
    with perfetto.serve_ui() as ui:
        npm_run(
            "test",
            "--",
            spec,
            output,
            CUTRACE=CUTRACE,
            RECORDED=tmp_path,
            PERFETTO=ui,
            CHROMIUM=chromium,
        )
