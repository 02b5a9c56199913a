"""The command `simulate`, which runs rounds with a complete survey in place of annotators."""
