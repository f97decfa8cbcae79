"""Seeded sequences of requests, each reply judged against that of a fresh server."""
