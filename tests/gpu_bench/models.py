"""The benchmark's PyTorch workloads. Each maker returns a function that runs one whole step."""

import torch
from torch import nn
from torch.nn import functional

VOCABULARY = 50257


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.heads = width // 64
        self.before_attention, self.before_mlp = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project, self.join = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x, cache=None):
        parts = self.project(self.before_attention(x)).chunk(3, -1)
        query, key, value = (part.unflatten(-1, (self.heads, 64)).transpose(1, 2) for part in parts)
        if cache is not None:
            cache[0, :, :, -1:], cache[1, :, :, -1:] = key, value
            key, value = cache
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=cache is None)
        x = x + functional.dropout(self.join(mixed.transpose(1, 2).flatten(2)), 0.1, self.training)
        wide = self.widen(self.before_mlp(x))
        # GPT-2 spells its GELU out, which is where many of its launches come from.
        wide = 0.5 * wide * (1 + torch.tanh(0.7978846 * (wide + 0.044715 * wide**3)))
        return x + functional.dropout(self.narrow(wide), 0.1, self.training)


class Gpt2(nn.Module):
    def __init__(self, layers, width):
        super().__init__()
        self.words, self.places = nn.Embedding(VOCABULARY, width), nn.Embedding(1024, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))
        self.last = nn.LayerNorm(width)

    def forward(self, tokens, caches=None):
        x = self.words(tokens) + self.places.weight[: tokens.shape[1]]
        for layer, block in enumerate(self.blocks):
            x = block(x, None if caches is None else caches[layer])
        return self.last(x) @ self.words.weight.T


def training(width, batch, length):
    with torch.device("cuda"):
        model, tokens = Gpt2(6, width), torch.randint(VOCABULARY, (batch, length))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5)

    def step():
        with torch.autocast("cuda", torch.bfloat16):
            loss = functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()

    return step


@torch.no_grad()
def decoding():
    with torch.device("cuda"):
        model, token = Gpt2(12, 768).bfloat16().eval(), torch.zeros(1, 1, dtype=torch.long)
        caches = torch.zeros(12, 2, 1, 12, 256, 64, dtype=torch.bfloat16)
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        model(token, caches)
    with torch.cuda.graph(graph, stream=side):
        token.copy_(model(token, caches).argmax(-1))

    def step(_kept=(model, caches)):
        graph.replay()
        token.item()

    return step


def llama(layers):
    # Importing it takes seconds, which the other workloads need not wait for.
    import transformers

    config = transformers.LlamaConfig(
        vocab_size=8192,
        hidden_size=512,
        intermediate_size=1408,
        num_hidden_layers=layers,
        num_attention_heads=8,
    )
    torch.manual_seed(0)
    with torch.device("cuda"):
        return transformers.LlamaForCausalLM(config).bfloat16()


def llama_training():
    model, tokens = llama(8), torch.randint(8192, (4, 128), device="cuda")
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5)

    def step():
        loss = model(input_ids=tokens, labels=tokens).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()

    return step


def llama_generating():
    model, prompt = llama(8).eval(), torch.randint(3, 8192, (1, 32), device="cuda")
    return lambda: model.generate(
        prompt, min_new_tokens=4, max_new_tokens=4, do_sample=False, pad_token_id=0
    ).cpu()


def llama_request():
    model, prompt = llama(2).eval(), torch.randint(8192, (1, 64))

    @torch.inference_mode()
    def answer():
        return model(input_ids=prompt.cuda(), use_cache=False).logits[0, -1].argmax().item()

    return answer


MAKERS = {
    "launch-bound": lambda: training(256, 4, 128),
    "gpu-bound": lambda: training(2048, 16, 1024),
    "decoding": decoding,
    "transformers": llama_training,
    "generate": llama_generating,
    "request": llama_request,
    "server": llama_request,
    "no-pauses": llama_request,
}
