"""The processes of Lightning's DDP.

Lightning would start them by repeating the command line, which in a sweep is that of the whole sweep, and in a
launcher's worker is not the command's at all. So where neither torchrun nor SLURM has started them, the job does.
"""

import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from polyode.command.process import environment
from polyode.command.schema import Trainer

PATIENCE = 10  # seconds, for the other processes to leave by themselves


def under_slurm(options: Trainer) -> bool:
    """Whether SLURM has started a task for each device. A job of one process is on its own, whatever its task."""
    several = options.devices != 1 or options.num_nodes > 1
    return several and int(os.environ.get("SLURM_NTASKS", 1)) > 1 and "LOCAL_RANK" not in os.environ


def is_first(options: Trainer) -> bool:
    names = ["SLURM_PROCID"] if under_slurm(options) else ["LOCAL_RANK", "NODE_RANK", "GROUP_RANK"]
    return (options.devices == 1 == options.num_nodes) or not any(int(os.environ.get(name, 0)) for name in names)


@contextmanager
def processes(trainer: Any, *job: Any) -> Iterator[None]:
    """This node's other processes, which run the `job`. At the end each leaves the group, as NCCL requires."""
    if trainer.strategy.launcher is None:
        yield
        return
    import torch
    from torch import distributed

    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        if not trainer.strategy.cluster_environment.creates_processes_externally:
            stack.enter_context(environment(LOCAL_RANK="0"))  # so that Lightning starts none
            if trainer.num_nodes == 1:
                stack.enter_context(on_loopback())
            for rank in range(1, trainer.num_devices):
                command, variables = [sys.executable, "-P", "-m", __name__], os.environ | {"LOCAL_RANK": str(rank)}
                process = subprocess.Popen(command, stdin=subprocess.PIPE, env=variables)
                stack.callback(end, process)
                with process.stdin as pipe:  # type: ignore[union-attr]
                    pickle.dump((sys.path, job), pipe)
        try:
            yield
        finally:
            if distributed.is_initialized():
                distributed.destroy_process_group()


@contextmanager
def on_loopback() -> Iterator[None]:
    """Hosts the meeting as torchrun does, but where no other machine can reach it. torch's own listens everywhere."""
    from torch.distributed import TCPStore

    listener, interface = socket.create_server(("127.0.0.1", 0)), "lo0" if sys.platform == "darwin" else "lo"
    host, port = listener.getsockname()
    store = TCPStore(host, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach())
    interfaces = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), interface)
    with environment(MASTER_ADDR=host, MASTER_PORT=str(store.port), TORCHELASTIC_USE_AGENT_STORE="True", **interfaces):
        yield


def end(process: subprocess.Popen) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.wait(PATIENCE)
    process.kill()
    process.wait()


if __name__ == "__main__":
    import gc

    from polyode.command.job import run
    from polyode.errors import InputError

    sys.path[:], job = pickle.load(sys.stdin.buffer)  # from the first process
    with suppress(InputError):  # which the first process meets too, and tells
        run(*job)
    gc.freeze()
