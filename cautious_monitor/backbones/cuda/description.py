"""What torch finds of the first card."""

import subprocess

import torch

from cautious_monitor.errors import DeploymentError


def describe_card() -> str:
    """Raises unless a kernel runs on it."""
    if torch.version.cuda is None and torch.version.hip is None:
        raise DeploymentError(f"torch {torch.__version__} was built without CUDA")
    torch.cuda.init()  # type: ignore[no-untyped-call]  # unlike `is_available`, it says why not
    ones = torch.ones(8, 8, device="cuda")
    (ones @ ones).cpu()
    card = torch.cuda.get_device_properties(0)
    return (
        f"{card.name}, {card.total_memory / 2**30:.0f} GiB, capability {card.major}.{card.minor}, "
        f"driver {_driver()}, CUDA {torch.version.cuda}; the first of {torch.cuda.device_count()}"
    )


def _driver() -> str:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True, timeout=10).partition("\n")[0]
    except (OSError, subprocess.SubprocessError):
        return "unknown"
