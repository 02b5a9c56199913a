"""Chooses the fastest engine on this machine for many chips or tiles."""

import logging

from alearn.model import cpu_engine
from alearn.model.devices import choose_device
from alearn.model.engine import Calibration, Engine, InferenceSpec

log = logging.getLogger(__name__)

MIN_PIXELS_FOR_OPENVINO = 24 * 256 * 256
"""Below this many pixels, torch finishes before OpenVINO would have converted the model."""


def fastest_engine(spec: InferenceSpec, calibration: Calibration = ()) -> Engine:
    """Return OpenVINO on a CPU, in int8 if there is a `calibration`, and torch otherwise."""
    device = choose_device(spec.device)
    if device.type == "cpu":
        try:
            cpu_engine.import_openvino()
            if calibration or spec.count * spec.size**2 >= MIN_PIXELS_FOR_OPENVINO:
                return cpu_engine.OpenVinoEngine(spec, calibration)
        except cpu_engine.UnavailableError as error:
            log.warning("Using torch, which is slower: %s.", error)
    from alearn.model import checkpoint  # slow to import, and a cached model does not need it
    from alearn.model.torch_engine import TorchEngine

    return TorchEngine.of(checkpoint.load(spec.checkpoint), device, half=device.type == "cuda")
