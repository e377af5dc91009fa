"""The source and architecture constants of SAM 2.1. Importing this does not import torch."""

SAM = ("facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5")
"""The Hugging Face repository and revision."""
SAM_FILES = ("config.json", "model.safetensors")

SAM2_NATIVE_SIZE = 1024
"""The input size that SAM was trained at. A smaller input of a crop is as accurate, at a fraction of the cost."""
SAM2_MAX_MEMORY_AGE = 6
"""The number of preceding frames that SAM has temporal embeddings for."""
