import torch

model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096) for _ in range(2))).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


def train_step():
    scores = model(torch.randn(256, 4096, device="cuda"))
    optimizer.zero_grad()
    scores.square().mean().backward()
    optimizer.step()
    return (scores[:, 0] > 0).sum()


if __name__ == "__main__":
    print(int(sum(train_step() for _ in range(400))), "hits")
