"""The input normalizations that a user's ONNX network can request."""

NORMALIZATIONS = {
    "unit": ((0.0, 0.0, 0.0), (255.0, 255.0, 255.0)),
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "symmetric": ((127.5, 127.5, 127.5), (127.5, 127.5, 127.5)),
    "none": ((0.0, 0.0, 0.0), (1.0, 1.0, 1.0)),
}
"""The mean and standard deviation of R, G and B, on the scale 0..255."""

DEFAULT_NORMALIZATION = "unit"
