"""The command `demo`, which runs two rounds on a synthetic landscape and downloads nothing."""
