"""The steps of the loop, one module to a command. `Workspace` imports each when it is called."""
