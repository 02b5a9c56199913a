"""Runs the command line for `python -m alearn`."""

from alearn.cli import main

main()
