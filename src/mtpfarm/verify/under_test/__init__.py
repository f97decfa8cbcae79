"""The server under test: unpacking it, starting it, and talking to it."""
