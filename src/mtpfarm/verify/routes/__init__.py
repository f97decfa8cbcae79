"""Routes: series of requests that make a fresh server move its state in one way each."""
