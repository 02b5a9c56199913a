"""Imagery cut into chips: their grids, their pixels, and which of them are held out."""
