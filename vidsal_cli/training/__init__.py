"""Data sets, augmentation, losses, recipes and the trainer."""
