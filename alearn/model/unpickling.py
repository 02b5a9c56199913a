"""Reads a checkpoint's tensors from beside objects that torch does not trust.

Each class or function that it names gets a stand-in that does nothing. None is imported or run.
"""

import pickle
import re
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch


class _Inert:
    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def _as(container: type) -> type:
    """Torch's unpickler fills only real dictionaries and lists, and no subclass of them."""
    return type("StandIn", (), {"__new__": lambda *_: container()})


def load_inertly(path: Path) -> Any:
    names = []
    if zipfile.is_zipfile(path):
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    stand_ins = [type(f"Inert{index}", (_Inert,), {}) for index in range(len(names))]
    while True:
        try:
            with torch.serialization.safe_globals(list(zip(stand_ins, names, strict=True))):
                return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            filled = re.search(r"Can only (SETITEM|append|extend).*\.Inert(\d+)'", str(error))
            if filled is None:
                raise
            stand_ins[int(filled[2])] = _as(OrderedDict if filled[1] == "SETITEM" else list)
