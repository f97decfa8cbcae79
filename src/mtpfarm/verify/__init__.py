"""The gate. It needs no checkout, matrix, compiler, Docker or network."""
