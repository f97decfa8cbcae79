"""Locked toolchains, the steps of a build, and their cache."""
