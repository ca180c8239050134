"""Choosing the device, and setting a job's process up for speed and repeatable results."""

import ctypes
import gc
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Generator, Tensor

from balearn.backends.gpu import open_gpu
from balearn.base.errors import InputError
from balearn.base.hardware import processor, seems_to_have_gpu

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def choose_device(wanted: str = "auto") -> torch.device:
    """`auto` is the GPU if torch can use it. If there is one that it cannot, a warning says why."""
    found = wanted == "auto" and (torch.cuda.is_available() or seems_to_have_gpu())
    if found or wanted == "cuda":
        try:
            return open_gpu()
        except InputError as error:
            if wanted == "cuda":
                raise InputError(f"device is cuda, but {error}") from None
            warnings.warn(f"computing on the CPU, since {error}", stacklevel=2)
    return torch.device("cpu")


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    return f"{processor()}, {threads} thread{'s' * (threads > 1)}"


def synchronise(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators, and give the caller's random state back afterwards."""
    on_gpu = device.type == "cuda"
    with torch.random.fork_rng(devices=[device] if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
        yield


def uniform(count: int, generator: Generator | None, device: torch.device) -> Tensor:
    """A CPU draws one number at a time, so each draw is cut into four, of 16 bits each."""
    if device.type != "cpu":
        return torch.rand(count, generator=generator, device=device)
    words = torch.empty(-(-count // 4), dtype=torch.int64)
    quarters = words.random_(-(2**63), None, generator=generator).view(torch.int16)[:count]
    return quarters.float().div_(2**16).add_(0.5)


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Compute on this many threads, and give the caller's number back afterwards."""
    before = torch.get_num_threads()
    if threads in (None, before):
        yield
        return
    torch.set_num_threads(threads or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def standard_modes(device: torch.device) -> Iterator[None]:
    """Compute in true float32 with gradients on, whatever the caller's program has switched."""
    with ExitStack() as restore, torch.inference_mode(False):
        restore.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        _keep_all_bits(device, restore)
        yield


def _keep_all_bits(device: torch.device, restore: ExitStack) -> None:
    """torch has older and newer switches for TF32, and will not read the older if they disagree."""
    backends: Any = torch.backends
    cudnn, on_gpu = backends.cudnn, device.type == "cuda"
    newer = [backends.cuda.matmul, backends.mkldnn.matmul, *[cudnn.conv, cudnn.rnn] * on_gpu]
    for switch in newer:  # put back last, since the older switches overwrite them
        restore.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
    with suppress(RuntimeError):
        restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
    if on_gpu:
        with suppress(RuntimeError):
            restore.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
            cudnn.allow_tf32 = False
    for switch in newer:
        switch.fp32_precision = "ieee"


def tune_process(threads: int) -> None:
    """These hold for the whole process, so only balearn's own commands call this."""
    gc.freeze()  # or every full collection, and the exit, would walk all of torch's objects
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # vanishing gradients would otherwise take a slow path
    torch.backends.cudnn.allow_tf32 = False  # so that float32 means float32
    # glibc would hand every freed activation back to the kernel, and fault it in again next step.
    with suppress(OSError, AttributeError):
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**28)
