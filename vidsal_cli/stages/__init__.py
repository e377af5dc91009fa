"""The stages of the pipeline. No stage imports another; `pipeline.presets` composes them."""
