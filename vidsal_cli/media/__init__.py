"""Probing, reading and writing videos, images and directories of frames."""
