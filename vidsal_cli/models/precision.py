"""Where 16-bit arithmetic is both safe and faster."""

import torch


def cpu_has_bfloat16() -> bool:
    """Without the instructions, torch emulates bfloat16, which is many times slower than float32."""
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def select_dtype(device: str, training: bool = False) -> torch.dtype:
    """Gradients need bfloat16's range; inference on a GPU does better with float16's extra digits."""
    if device == "cpu":
        return torch.bfloat16 if cpu_has_bfloat16() else torch.float32
    if not training:
        return torch.float16
    native = device.startswith("cuda") and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float32


def autocast(device: str, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(torch.device(device).type, dtype, enabled=dtype != torch.float32)
