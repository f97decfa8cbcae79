"""Checks that run an archive's programs, other than routes and the search."""
