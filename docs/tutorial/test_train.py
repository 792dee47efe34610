import pytest
from train import optimizer, train_step


@pytest.mark.limit_gpu_leak("1M")
@pytest.mark.limit_gpu_syncs(1)
def test_one_step():
    train_step()
    optimizer.zero_grad()
