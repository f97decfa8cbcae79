"""`matrix.yaml` as typed values, and the choice of one build from it."""
