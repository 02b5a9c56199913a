"""Chooses the engine that gets through many chips or tiles soonest on this machine."""

import logging

from alearn.model import cpu_engine
from alearn.model.devices import choose_device
from alearn.model.engine import Calibration, Engine, InferenceSpec

log = logging.getLogger(__name__)

WORTH_CONVERTING = 24 * 256 * 256
"""Fewer pixels than this take torch less time than OpenVINO needs to prepare a model."""


def fastest_engine(spec: InferenceSpec, calibration: Calibration = ()) -> Engine:
    """OpenVINO on a CPU, in int8 if there is a `calibration`; torch elsewhere."""
    device = choose_device(spec.device)
    if device.type == "cpu":
        try:
            cpu_engine.import_openvino()
            if calibration or spec.count * spec.size**2 >= WORTH_CONVERTING:
                return cpu_engine.OpenVinoEngine(spec, calibration)
        except cpu_engine.UnavailableError as error:
            log.warning("Using torch, which is slower: %s.", error)
    from alearn.model import checkpoint  # slow to import, and OpenVINO's cache spares it
    from alearn.model.torch_engine import TorchEngine

    return TorchEngine.of(checkpoint.load(spec.checkpoint), device, half=device.type == "cuda")
