"""The torch definitions: the one source for training, inference and the exported graph."""
