"""Model presets, and the runner that connects their stages."""
