"""Checks that read an archive's files, and run none of them."""
