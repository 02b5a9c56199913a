"""The colours of the classes, and pictures in the form that a page can embed."""

import base64

import numpy as np

# The colour of each class, in the order of the class values.
LEGEND = {"not field": "#f2f2f2", "field": "#56b4e9", "boundary": "#14213d", "unknown": "#e69f00"}
PALETTE = np.array([list(bytes.fromhex(colour[1:])) for colour in LEGEND.values()], np.uint8)


def data_uri(png: bytes) -> str:
    """Return a PNG image as a URI that a page can embed."""
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
