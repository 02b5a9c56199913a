"""One module to a command. No step imports another; `Workspace` imports each when it is called."""
