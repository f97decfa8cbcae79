"""Archives, and the two documents that describe one: its manifest and its gate report."""
