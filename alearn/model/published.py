"""Lists the published field models, with the digests by which their files are checked and known."""

import hashlib
from pathlib import Path
from typing import NamedTuple

PIXEL_SIZE = 10
"""The pixel size, in metres, that the preprocessing of these models is meant for."""
FTW_RELEASES = "https://github.com/fieldsoftheworld/ftw-baselines/releases/download"


class Published(NamedTuple):
    """A `file` at a URL, or in a Hugging Face repository at a `revision`, and how it is run."""

    source: str
    file: str
    sha256: str
    upsample: int
    boundary_width: float
    revision: str | None = None


def _trazo(name: str, revision: str, sha256: str) -> Published:
    """Trazo was trained on 10 m pixels, and does far worse upsampled."""
    return Published(f"worldresourcesinstitute/{name}", f"{name}.ckpt", sha256, 1, 2, revision)


def _prue(release: str, file: str, sha256: str) -> Published:
    """FTW's pixels are about 6 m, so 10 m imagery is enlarged for its models."""
    return Published(f"{FTW_RELEASES}/{release}", f"prue_{file}_checkpoint.ckpt", sha256, 2, 1)


PUBLISHED = {
    "trazo1": _trazo(
        "Trazo1",
        "4717ff281eae0c479720e25681a2325355e49415",
        "92236cb8e62c89e097b176ae0285c6a94e114c377a641e448f21a953be31136c",
    ),
    "trazosa": _trazo(
        "TrazoSA",
        "79121c08e1a8fb0dc8f62acd8dce1939e91e28c8",
        "ae5fe1044934a65373ceb84d1746d65112879b249be7f3b262cae54927bc3414",
    ),
    "trazo2": _trazo(
        "Trazo2",
        "d49d73a9ae81c65f54da6fb3688b329e674230e0",
        "65b76f1d39246640ee6d83b7d9cf077e2abdb38c08396a4372bfa947f42955ea",
    ),
    "trazo3": _trazo(
        "Trazo3",
        "fca3f0b645edd7407273b6a40b6082b5a67ce60c",
        "c5b7e4ff46215046d0898737b7e988a88602deb8662c64cd790f71367c876c06",
    ),
    "prue-b3": _prue(
        "v3", "efnet3", "9021b02e54ccf13d71b78b0ff16e6c75b6970007d6d2f74d3518beba36cd4e43"
    ),
    "prue-b5": _prue(
        "v3", "efnet5", "fcb6134b36ed0e20c00edb2bcd40c10825e01e9cfe150316527f58e9ca590d50"
    ),
    "prue-b7": _prue(
        "v3", "efnet7", "2b1b34a17b85b8f70da6ff737529743b6bc6049e987bce5a1fcdd7279eb3b120"
    ),
    "prue-b3-ccby": _prue(
        "v3.1", "efnetb3_ccby", "cd51f020168e66ddd1eff501e81da347b39632af34bebf19a6a20d6c73c5a6d4"
    ),
    "prue-b5-ccby": _prue(
        "v3.1", "efnetb5_ccby", "f87c041c1a98e1c7f5366012d2a07d4372eb392f36c4bccee4779e73189bcf97"
    ),
    "prue-b7-ccby": _prue(
        "v3.1", "efnetb7_ccby", "3eb7624d22262915c82bc3e9bd56d27ea776a6b837df950da87a228c65c4228e"
    ),
}


def published_as(name: str) -> Published | None:
    """Return the published model of this name, or recognise a file's name or digest."""
    if name.lower() in PUBLISHED:
        return PUBLISHED[name.lower()]
    path = Path(name)
    stem = path.stem.lower().partition(" (")[0]  # A browser numbers a second download.
    if by_name := [each for each in PUBLISHED.values() if each.file.lower() == f"{stem}.ckpt"]:
        return by_name[0]
    if not path.is_file():
        return None
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    return next((each for each in PUBLISHED.values() if each.sha256 == found), None)
