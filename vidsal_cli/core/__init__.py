"""Errors, streams, progress reporting, atomic files and limits."""
