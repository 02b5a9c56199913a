"""The options of `demo`."""

from pathlib import Path
from typing import Annotated

from alearn.options import Argument, Options


class DemoOptions(Options):
    """The options of `demo`."""

    folder: Annotated[Path, Argument("[DIR]")] = Path("demo")
    """Where to write the demo."""
