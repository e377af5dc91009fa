"""The records that pass between packages."""
