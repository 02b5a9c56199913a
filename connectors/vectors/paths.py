"""Checks paths, and works around pyogrio, which splits them at ! and ; as if they were URLs."""

import glob
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from connectors.errors import VectorError


def require_file(path: Path) -> None:
    """Raise `VectorError` if the file does not exist."""
    if not path.exists():
        raise VectorError(f"{path} does not exist. Check the path.")


@contextmanager
def pyogrio_path(path: Path) -> Iterator[Path]:
    """Yield a path without ! or ; that links to a file and its sidecars. New files move back."""
    if os.name == "nt" or not set("!;") & set(str(path)):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        stem = re.sub("[!;]", "_", path.stem)
        for file in path.parent.glob(f"{glob.escape(path.stem)}.*"):
            Path(folder, stem + file.name.removeprefix(path.stem)).symlink_to(file.resolve())
        yield Path(folder, stem + path.suffix)
        for file in Path(folder).iterdir():
            if not file.is_symlink():
                shutil.move(file, path.with_name(path.stem + file.name.removeprefix(stem)))
