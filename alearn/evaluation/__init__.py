"""Measures models and annotators against labels, for the commands `evaluate` and `models`."""
