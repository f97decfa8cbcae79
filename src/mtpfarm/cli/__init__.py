"""Invoke tasks, terminal output and exit codes. Only this layer prints.

Tasks import the lower layers when they run, so that `--help` answers at once.
"""
