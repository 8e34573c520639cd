"""What the choice of a device and a precision depends on, read without importing torch."""

import os
import platform
import re
import shutil
from contextlib import suppress
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

DEVICE_FILES = ("dev/nvidia[0-9]*", "dev/kfd", "dev/dxg", "proc/driver/nvidia/gpus/*")
ROOT = Path("/")


def machine() -> dict[str, Any]:
    # A wheel's version need not name its build, but version.py does.
    torch = PathFinder.find_spec("torch")
    build = _text(Path(torch.origin).with_name("version.py")) if torch and torch.origin else ""
    return {
        "host": (platform.node(), platform.machine(), platform.release()),
        "libraries": (build, metadata.version("torch"), metadata.version("transformers")),
        "cpu": re.findall(r"(?m)^(?:flags|Features)\b.*", _text(ROOT / "proc/cpuinfo"))[:1],
        "driver": (_text(ROOT / "proc/driver/nvidia/version"), bool(shutil.which("nvidia-smi"))),
        "gpus": sorted(path.name for pattern in DEVICE_FILES for path in ROOT.glob(pattern)),
        "visible": {k: v for k, v in os.environ.items() if k.endswith("_VISIBLE_DEVICES")},
    }


def _text(path: Path) -> str:
    with suppress(OSError), path.open(errors="replace") as file:
        return file.read(8192)  # cpuinfo goes on for every core
    return ""
