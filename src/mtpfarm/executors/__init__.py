"""Places to run a step's commands: a container, or this machine."""
