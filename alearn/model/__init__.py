"""Models: their checkpoints, their preprocessing, and running them on chips."""
