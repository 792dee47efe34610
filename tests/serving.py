"""Runs the viewer's server, and asks it as the page would."""

import contextlib
import http.client
import json
import subprocess
from urllib.parse import urlencode, urlsplit

from harness import CUTRACE, environment


@contextlib.contextmanager
def serve(*arguments, cli=CUTRACE):
    command = [cli, "view", "--no-open", *arguments]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, text=True) as server:
        try:
            yield urlsplit(server.stdout.readline().strip())
        finally:
            server.terminate()
    assert server.returncode == 0


def fetch(address, route, **query):
    with contextlib.closing(http.client.HTTPConnection(address.hostname, address.port)) as link:
        link.request("GET", f"{address.path}{route}?{urlencode(query)}")
        answer = link.getresponse()
        assert answer.status == 200
        return answer.read()


def ask(address, route, **query):
    return json.loads(fetch(address, route, **query))
