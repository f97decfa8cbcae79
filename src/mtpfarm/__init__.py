"""Builds llama.cpp with the MTP prompt-cache fix, and proves the fix on the finished archive."""

from mtpfarm.compatibility import importer

__version__ = "0.1.0"

importer.install()
