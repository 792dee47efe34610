"""Training jobs on real models. The arguments are a job's name, and "faulty" or "healthy"."""

import gc
import io
import json
import os
import subprocess
import sys
import threading
import time

import numpy as np
import sacrebleu
import timm
import torch
import transformers
from PIL import Image
from torchvision import transforms
from turns import take_turn

LlamaForCausalLM = transformers.LlamaForCausalLM


class FineTune:
    def __init__(self, vocabulary=8192, dtype=torch.bfloat16, layers=4):
        config = transformers.LlamaConfig(
            vocab_size=vocabulary,
            hidden_size=1024,
            intermediate_size=2816,
            num_hidden_layers=layers,
            num_attention_heads=8,
        )
        with torch.device("cuda"):
            self.model = LlamaForCausalLM(config).to(dtype)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-5, fused=True)
        self.tokens = torch.randint(vocabulary, (24, 512), device="cuda")

    def step(self):
        loss = self.model(input_ids=self.tokens, labels=self.tokens).loss  # forward
        loss.backward()  # gradients
        self.optimizer.step()
        self.optimizer.zero_grad()


class Photos(torch.utils.data.Dataset):
    def __init__(self, side):
        file = io.BytesIO()
        Image.fromarray(np.random.randint(255, size=(side, side, 3), dtype=np.uint8)).save(
            file, "JPEG"
        )
        self.jpeg = file.getvalue()
        self.augment = transforms.Compose(
            [transforms.RandomResizedCrop(224), transforms.PILToTensor()]
        )

    def __len__(self):
        return 32 * 30

    def __getitem__(self, index):
        return self.augment(Image.open(io.BytesIO(self.jpeg))), index % 1000  # loader


def loader(is_faulty):
    model = timm.create_model("resnet50").cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    workers = 0 if is_faulty else 6
    batches = torch.utils.data.DataLoader(Photos(320), 32, num_workers=workers, pin_memory=True)
    for images, labels in batches:  # batches
        outputs = model(images.cuda(non_blocking=True) / 255)
        torch.nn.functional.cross_entropy(outputs, labels.cuda(non_blocking=True)).backward()
        optimizer.step()
        optimizer.zero_grad()


def checkpoint(is_faulty):
    job = FineTune()
    for step in range(80):
        job.step()
        if step == 79 or (is_faulty and step % 10 == 9):
            state = {"model": job.model.state_dict(), "optimizer": job.optimizer.state_dict()}
            torch.save(state, "checkpoint.pt")  # checkpoint
    os.remove("checkpoint.pt")


def evaluate(job, on_host):
    with torch.no_grad():
        guesses = job.model(input_ids=job.tokens).logits.argmax(-1)
    if not on_host:
        return (guesses == job.tokens).float().mean()
    texts = [[" ".join(map(str, row)) for row in each.tolist()] for each in (guesses, job.tokens)]
    return sacrebleu.corpus_chrf(texts[0], [texts[1]])  # evaluation


def metrics(is_faulty):
    job = FineTune()
    for step in range(80):
        job.step()
        if step % 10 == 9:
            evaluate(job, is_faulty)


def garbage(is_faulty):
    job = FineTune()
    for step in range(40):
        job.step()
        if is_faulty and step % 4 == 3:
            gc.collect()  # garbage


def shapes(is_faulty):
    layer = torch.nn.TransformerEncoderLayer(1024, 8, 4096, 0.0, batch_first=True)
    model = torch.compile(layer.cuda().bfloat16(), dynamic=False, backend="aot_eager")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(180):
        length = 512 - 8 * (step // 30) if is_faulty else 512
        inputs = torch.randn(64, length, 1024, device="cuda", dtype=torch.bfloat16)
        outputs = model(inputs)  # model
        outputs.float().square().mean().backward()  # backward
        optimizer.step()
        optimizer.zero_grad()


def report_metrics(history, pause):
    while True:
        means = [sum(history[at : at + 50]) / 50 for at in range(len(history))]  # hog
        json.dumps(means[-1])
        if pause:
            time.sleep(pause)


def hog(is_faulty):
    job = FineTune(layers=2)
    arguments = ([0.5] * 20000, 0) if is_faulty else ([0.5] * 100, 1)
    job.step()
    threading.Thread(target=report_metrics, args=arguments, name="metrics", daemon=True).start()
    for _ in range(4 if is_faulty else 60):
        job.step()


def starved(is_faulty):
    job = FineTune()
    job.step()
    core = {max(os.sched_getaffinity(0))}
    for task in os.listdir("/proc/self/task") if is_faulty else []:
        os.sched_setaffinity(int(task), core)
    spin = "import time\nend = time.time() + 20\nwhile time.time() < end: pass"
    others = [subprocess.Popen([sys.executable, "-S", "-c", spin]) for _ in range(5)]
    for _ in range(50):
        job.step()
    torch.cuda.synchronize()
    for other in others:
        other.kill()


def indexing(is_faulty):
    table = torch.randn(40000, 256, device="cuda", requires_grad=True)
    head = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(4))).cuda().bfloat16()
    tokens = torch.randint(40000, (224, 512), device="cuda")
    tokens[:, 64:] = 0
    for _ in range(40):
        if is_faulty:
            vectors = table[tokens]  # indexing
        else:
            vectors = torch.nn.functional.embedding(tokens, table, padding_idx=0)
        head(vectors.bfloat16()).float().square().mean().backward()


def unaligned(is_faulty):
    job = FineTune(vocabulary=50257 if is_faulty else 50304)
    for _ in range(30):
        job.step()


def fp32(is_faulty):
    torch.set_float32_matmul_precision("highest" if is_faulty else "high")
    job = FineTune(dtype=torch.float32)
    for _ in range(25):
        job.step()


if __name__ == "__main__":
    take_turn()
    globals()[sys.argv[1]](sys.argv[2] == "faulty")
    torch.cuda.synchronize()
