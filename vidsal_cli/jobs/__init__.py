"""From sources to output files."""
