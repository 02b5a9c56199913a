"""Reads what earlier versions of alearn stored, and converts it to the current format."""
