"""Reads the tensors of a checkpoint that also contains objects which torch does not trust."""

import pickle
import re
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch


class _Stub:
    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def load_safely(path: Path) -> Any:
    """Load a file with a do-nothing stub for each class or function, so none is imported or run."""
    names = []
    if zipfile.is_zipfile(path):
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    stubs = [type(f"Stub{index}", (_Stub,), {}) for index in range(len(names))]
    while True:
        try:
            with torch.serialization.safe_globals(list(zip(stubs, names, strict=True))):
                return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            filled = re.search(r"Can only (SETITEM|append|extend).*\.Stub(\d+)'", str(error))
            if filled is None:
                raise
            # torch fills only real dictionaries and lists, and not their subclasses.
            new = (lambda *_: OrderedDict()) if filled[1] == "SETITEM" else (lambda *_: [])
            stubs[int(filled[2])] = type("Container", (), {"__new__": new})
