"""Measures predictions against truth, and says how sure each figure is."""
