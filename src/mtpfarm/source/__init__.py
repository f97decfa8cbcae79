"""Fetch a pinned commit, and apply a series of patches to it."""
