"""Data-parallel Adam. The job's own process is the first; it starts the others, which only share in the gradients."""

import multiprocessing
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

import torch
from torch import distributed

from polyode.command import datasets
from polyode.command.assembly import assemble
from polyode.command.plan import Plan
from polyode.command.process import environment
from polyode.command.schema import Settings
from polyode.inference.device import find_device
from polyode.lightning.discover import train

PATIENCE = timedelta(minutes=10)  # for a process that has died without a word


@contextmanager
def other_ranks(settings: Settings) -> Iterator[None]:
    if settings.trainer.devices == 1:
        yield
        return
    with ExitStack() as stack:
        meeting = Path(stack.enter_context(tempfile.TemporaryDirectory()), "meeting").as_uri()
        spawn = partial(multiprocessing.get_context("spawn").Process, target=assist, daemon=True)
        processes = [spawn(args=(settings, rank, meeting)) for rank in range(1, settings.trainer.devices)]
        for process in processes:
            process.start()
        try:
            stack.enter_context(member(settings, 0, meeting))
            yield
        finally:  # before the group breaks up, which they would report as an error
            for process in processes:
                process.kill()
                process.join()


def assist(settings: Settings, rank: int, meeting: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the first process decides when to stop
    with member(settings, rank, meeting):
        device = find_device(f"{settings.trainer.accelerator}:{rank}")
        plan = Plan.of(settings, datasets.load(settings.data, settings.seed))
        train(assemble(plan, device, rank), device)


@contextmanager
def member(settings: Settings, rank: int, meeting: str) -> Iterator[None]:
    """The processes find each other through a file, and talk over the loopback interface alone."""
    threads, count = torch.get_num_threads(), settings.trainer.devices
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    with environment(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback):
        backend = "gloo" if settings.trainer.accelerator == "cpu" else "nccl"
        distributed.init_process_group(backend, meeting, PATIENCE, count, rank)
        torch.set_num_threads(max(1, threads // count))
        try:
            yield
        finally:
            torch.set_num_threads(threads)
            distributed.destroy_process_group()
