"""The viewer's server, and its page in a browser. The page's own tests are in viewer/tests."""

import contextlib
import http.client
import os
import shutil
from pathlib import Path

import conda
import perfetto
import pytest
from harness import BUILD, CUTRACE, ROOT, cutrace, cutrace_json, execute
from serving import serve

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
    for name, scenario in (
        ("spike", ["spikes_on_one_of_two_devices"]),
        ("growth", ["training", 1, 1]),
    ):
        run.traced("linked", *scenario, env={"CUTRACE_OUTPUT": f"{folder}/{name}/"})
    markup = "</script><img/src=x/onerror=alert`1`><!--"
    run.traced("linked", "launch_named", markup, env={"CUTRACE_OUTPUT": f"{folder}/markup/"})
    for rank in range(40):
        env = {"RANK": rank, "CUTRACE_OUTPUT": f"{folder}/many/%r"}
        run.traced("linked", "generated", 3, *["hangs"] * (rank == 37), env=env)
    assert cutrace("recover").returncode == 0


@pytest.mark.parametrize("spec", ["views", "controls", "handover"])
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


@contextlib.contextmanager
def firefox():
    webdriver = pytest.importorskip("selenium.webdriver", reason="needs python3-selenium")
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr") or pytest.skip("needs firefox-esr")
    options.add_argument("--headless")
    # It may reach nothing but the test's own server.
    options.set_preference("network.proxy.type", 0)
    options.set_preference("network.dns.disabled", True)
    driver = str(conda.install("geckodriver") / "bin/geckodriver")
    service = webdriver.firefox.service.Service(driver, log_path=os.devnull)
    with webdriver.Firefox(options=options, service=service) as page:
        page.implicitly_wait(60)
        yield page


def test_from_a_finding_to_its_line_in_firefox():
    trace = ROOT / "tests/fixtures/jobs/slow.pftrace"
    finding = cutrace_json("report", trace)["findings"][0]
    hottest = cutrace_json("hotspots", trace)["rows"][0]
    with serve("--source-dir", ROOT / "docs", trace) as address, firefox() as page:

        def find(selector):
            return page.find_element("css selector", selector)

        page.get(address.geturl())
        assert find("#findings strong").text == finding["title"]
        assert find("#device-0 canvas").size["width"] > 300
        find("#findings summary .link").click()
        assert "score.item()" in find("#source [aria-current]").text
        assert find("#device-time .flame svg title").get_property("textContent") == "All: 556 ms"
        line = find(f"#source tr:has([title='{hottest['stack'][0]['line']}']) .device")
        assert int(line.get_attribute("title")) == pytest.approx(hottest["total_ns"], abs=100)

        control, tab, enter = "\ue009", "\ue004", "\ue007"
        find("#from").send_keys(f"{control}a")
        find("#from").send_keys(f"6{tab}7{enter}")
        find("#clock-ran")
        assert find("#hint").text == "1.00 s"
        find("#view-kernels").click()
        find("#kernels tbody .link").click()
        assert "scores = model(" in find("#source [aria-current]").text
        find("body").send_keys("3")
        assert "train.py:9" in find("#growth tbody").text
