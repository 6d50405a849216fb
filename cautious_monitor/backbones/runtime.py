"""The device, the precision and the threads that a backbone runs with."""

import ctypes
import logging
import platform
from dataclasses import dataclass

import torch

from cautious_monitor.backbones.options import BackboneOptions
from cautious_monitor.errors import InputError

_log = logging.getLogger(__name__)

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_LARGE_CARD_BYTES = 30 << 30
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str
    threads: int
    batch_size: int | None
    preparing_cores: float
    memory_bytes: int
    """The size of a CUDA card, and 0 for other devices."""

    @property
    def dtype(self) -> torch.dtype:
        return _DTYPES[self.precision]

    @property
    def on_cpu(self) -> bool:
        return self.device.type == "cpu"

    @property
    def batch_scale(self) -> int:
        """How many times a CPU's batch fills this device: 8 up to 24 GB, and 16 from 32 GB."""
        return 1 if self.on_cpu else 16 if self.memory_bytes > _LARGE_CARD_BYTES else 8

    def autocast(self) -> torch.autocast:
        enabled = self.precision != "fp32"
        return torch.autocast(self.device.type, self.dtype if enabled else None, enabled)

    def send(self, tensor: torch.Tensor) -> torch.Tensor:
        """Copies to the device. From pinned memory, CUDA does so without waiting."""
        return tensor.to(self.device, non_blocking=self.device.type == "cuda")


def choose_runtime(options: BackboneOptions) -> Runtime:
    if options.threads is not None:
        torch.set_num_threads(options.threads)
    device = _choose_device(options.device)
    fastest = _fastest_precision(device)
    precision = fastest if options.precision == "auto" else options.precision
    if precision not in _DTYPES:
        raise InputError(f"precision {precision!r} is none of auto, {', '.join(_DTYPES)}")
    if device.type == "cpu" and precision not in ("fp32", fastest):
        _log.warning("This CPU emulates %s; the precision fp32 will be faster.", precision)
    if device.type == "cpu":
        _reuse_freed_memory()
    if device.type == "cuda":
        # torch prefers cuDNN's attention on an H100, and it builds a plan for each new shape of
        # batch, which takes many times as long as the batch. Ours seldom have the same shape.
        torch.backends.cuda.enable_cudnn_sdp(False)
    memory = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0
    threads = torch.get_num_threads()
    cores = options.preparing_cores or threads
    return Runtime(device, precision, threads, options.batch_size, cores, memory)


def _choose_device(name: str) -> torch.device:
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    wanted = {"auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if wanted not in present:
        raise InputError(f"device {name!r} is not available; use auto or {', '.join(present)}")
    return torch.device(wanted)


def _fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        # bf16 cannot overflow where fp32 does not, but is native only from Ampere on.
        major, _ = torch.cuda.get_device_capability(device)
        return "bf16" if major >= 8 else "fp16" if major == 7 else "fp32"
    if device.type == "mps":
        return "fp16"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def _reuse_freed_memory() -> None:
    """Stops glibc from returning large tensors to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 128 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)


def is_out_of_memory(error: Exception) -> bool:
    """Only CUDA has an exception type for it; the CPU and MPS allocators say so in words."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        words in str(error) for words in ("out of memory", "can't allocate memory")
    )
