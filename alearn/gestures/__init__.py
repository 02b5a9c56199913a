"""The gestures that annotators can draw in Label Studio, and how each becomes part of a label."""
