"""Tiles a second of a U-Net/B3 on the CPU, to show what each of the faster ways to run it gains.

    python benchmarks/engines.py

The weights and the tiles are random, because the speed does not depend on them.
"""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from unittest import mock

import numpy as np
import torch
from harness import processor

from alearn.model.checkpoint import Checkpoint, weights_of
from alearn.model.cpu_engine import OpenVinoEngine
from alearn.model.engine import InferenceSpec
from alearn.model.network import Architecture
from alearn.model.torch_engine import TorchEngine

TILES = np.random.default_rng(0).uniform(0, 4000, (32, 8, 256, 256)).astype(np.float32)


def rate(engine):
    started = time.perf_counter()
    with ThreadPoolExecutor(engine.threads) as pool:
        list(pool.map(engine.logits, TILES[:, None]))
    return len(TILES) / (time.perf_counter() - started)


def main(folder):
    os.environ["XDG_CACHE_HOME"] = str(folder)
    architecture = Architecture("efficientnet-b3")
    model = Checkpoint(architecture, weights_of(architecture.build()))
    model.save(folder / "b3.ckpt")

    def converted(name, calibration=()):
        return OpenVinoEngine(InferenceSpec(folder / "b3.ckpt", name, 256, 32, "cpu"), calibration)

    engines = {"torch": TorchEngine.of(model, torch.device("cpu"))}
    with mock.patch("alearn.model.folding.fold_decoder"):
        engines["OpenVINO"] = converted("plain")
    engines["OpenVINO, decoder folded"] = converted("folded")
    engines["OpenVINO, decoder folded, int8"] = converted("folded", list(TILES[:4]))
    rates = [{name: rate(engine) for name, engine in engines.items()} for _ in range(5)]
    print(processor())
    for name in engines:
        found = [each[name] for each in rates]
        print(f"{name}: {median(found):.1f} tiles/s ({min(found):.1f} to {max(found):.1f})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
