"""Released names keep working. `moves.py` lists each that changed."""
