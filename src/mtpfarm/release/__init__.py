"""Releases: what they hold, who signed them, and how they get to a store and back."""
