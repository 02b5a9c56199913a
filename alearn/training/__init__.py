"""Fine-tuning, and the choice of how much of it to merge into the base."""
