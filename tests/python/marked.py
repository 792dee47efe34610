"""Uses all that the package offers a program. The argument picks a job."""

import sys

import cutrace


def train():
    import torch

    @cutrace.range("load")
    def load(rows):
        """A docstring."""
        return torch.randn(rows, 64, device="cuda")

    assert (load.__name__, load.__doc__) == ("load", "A docstring.")
    for _ in range(12):
        cutrace.step()
        batch = load(64)
        with cutrace.range("é \udcff"):
            batch.square().mean().item()
    try:
        with cutrace.range("fails"):
            raise KeyError
    except KeyError:
        print("raised")


def interleave():
    import asyncio
    import inspect

    import torch

    @cutrace.range("request")
    async def serve(seconds):
        await asyncio.sleep(seconds)
        return seconds

    @cutrace.range("batches")
    def batches():
        yield torch.randn(1, 1, device="cuda")

    async def both():
        with cutrace.range("first"):
            later = asyncio.ensure_future(serve(0.4))
            await asyncio.sleep(0.05)
        print(await later)

    assert inspect.iscoroutinefunction(serve)
    assert inspect.isgeneratorfunction(batches)
    asyncio.new_event_loop().run_until_complete(both())
    print(len(list(batches())))


def record_a_part():
    cutrace.stop()
    cutrace.start()
    cutrace.stop()
    import torch

    for count in (3, 5, 7):
        (cutrace.start if count == 5 else cutrace.stop)()
        for _ in range(count):
            torch.launch("update")


def imports():
    print(cutrace.is_traced(), sorted({"torch", "subprocess", "json", "pytest"} & set(sys.modules)))


globals()[sys.argv[1]]()
