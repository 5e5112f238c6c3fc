"""A kernel on PyTorch's tensors. Usage: python saxpy.py path/to/libsaxpy_torch.so"""

import ctypes
import sys
from ctypes import c_char_p, c_float, c_size_t, c_uint32, c_void_p

import torch

Fail = ctypes.CFUNCTYPE(None, c_void_p, c_size_t)


class Saxpy:
    """Computes `a * x + y`, for two float32 tensors of one shape. It has no gradient."""

    def __init__(self, library: str) -> None:
        self.launch = ctypes.CDLL(library).saxpy
        place = (c_char_p, c_size_t, c_size_t)
        self.launch.argtypes = (*place, c_float, c_void_p, c_void_p, c_uint32, Fail)
        self.launch.restype = None

    def __call__(self, a: float, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if (x.shape, x.device) != (y.shape, y.device) or x.numel() >= 1 << 32:
            raise ValueError("x and y must have one device, one shape and under 2**32 elements")
        if any(it.dtype != torch.float32 or it.requires_grad for it in (x, y)):
            raise ValueError("x and y must be float32, and need no gradient")
        x = x.contiguous()
        result = y.clone(memory_format=torch.contiguous_format)
        errors: list[str] = []
        fail = Fail(lambda message, size: errors.append(ctypes.string_at(message, size).decode()))
        self.launch(*place_of(x.device), a, x.data_ptr(), result.data_ptr(), x.numel(), fail)
        if errors:
            raise RuntimeError(errors[0])
        return result


def place_of(device: torch.device) -> tuple[bytes, int, int]:
    """hipkiln's back end, the number of the device, and the stream that PyTorch now uses."""
    if device.type == "cpu":
        return b"host", 0, 0
    if device.type != "cuda" or torch.cuda.is_current_stream_capturing():
        raise ValueError("the tensors must be on the CPU, or on a GPU and outside a capture")
    # PyTorch calls an AMD GPU `cuda` too.
    backend = b"hip" if torch.version.hip else b"cuda"
    return backend, device.index, torch.cuda.current_stream(device).cuda_stream


def main() -> None:
    saxpy = Saxpy(sys.argv[1])
    device = "cuda" if torch.cuda.is_available() else "cpu"
    x = torch.arange(6.0, device=device).reshape(2, 3).T
    y = torch.full((3, 2), 10.0, device=device)
    print(f"2x + y on {x.device} is {saxpy(2, x, y).tolist()}")


if __name__ == "__main__":
    main()
