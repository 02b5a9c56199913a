"""Replays the loop with a finished survey as the annotator, to compare strategies."""

from alearn.simulation.simulator import Experiment, simulate

__all__ = ["Experiment", "simulate"]
