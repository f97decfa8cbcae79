"""Whole jobs, from the matrix to a result."""
