"""The public `Workspace`, and the commands that span several subjects, such as `init`."""
