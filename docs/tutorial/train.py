import torch

model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096) for _ in range(2))).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
history = []


def train_step():
    scores = model(torch.randn(256, 4096, device="cuda"))
    optimizer.zero_grad()
    scores.square().mean().backward()
    optimizer.step()
    history.append(scores.detach())
    return sum(score.item() > 0 for score in scores[:, 0])


if __name__ == "__main__":
    print(int(sum(train_step() for _ in range(400))), "hits")
