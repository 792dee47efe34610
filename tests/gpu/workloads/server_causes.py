"""Serves a BERT to a client that pauses. The second argument is "faulty" or "healthy"."""

import difflib
import http.server
import subprocess
import sys

import torch
import transformers
from turns import take_turn

REQUESTS = 60
CLIENT = f"""
import sys, time, urllib.request
for number in range({REQUESTS}):
    time.sleep(0.04)
    urllib.request.urlopen(sys.argv[1] + str(number)).read()
"""
BertModel = transformers.BertModel
take_turn()
with torch.device("cuda"):
    model = BertModel(transformers.BertConfig(num_hidden_layers=4)).bfloat16().eval()
words = [f"word{number}" for number in range(5000)]


def tokenize(text):
    if sys.argv[2] == "faulty":
        difflib.get_close_matches(f"word{text}", words)  # spelling
    return torch.randint(30000, (128, 256), pin_memory=True)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        with torch.cuda.nvtx.range("request"), torch.no_grad():
            tokens = tokenize(self.path[1:]).cuda(non_blocking=True)
            score = model(tokens).pooler_output.sum().item()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(score).encode())

    def log_message(self, *_):
        pass


with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
    address = f"http://127.0.0.1:{server.server_port}/"
    with subprocess.Popen([sys.executable, "-S", "-c", CLIENT, address]):
        for _ in range(REQUESTS):
            server.handle_request()
