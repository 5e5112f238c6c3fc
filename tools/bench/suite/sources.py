"""64 kernel files: 12 each of four everyday kinds, and 16 that use rocPRIM."""

from pathlib import Path

TYPES = ["float", "double", "int"]


def elementwise(index: int, element: str) -> str:
    formula = [
        "a * x[i] + y[i]",
        "sqrt(double(x[i] * x[i] + y[i] * y[i])) * a",
        "x[i] / (1 + expf(-float(a * y[i])))",
        "sinf(float(x[i])) * cosf(float(y[i])) + a",
    ][index]
    return f"""
extern "C" __global__ void map({element} a, const {element} *x, {element} *y, size_t n)
{{
    size_t step = size_t(gridDim.x) * blockDim.x;
    for (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < n; i += step)
        y[i] = {formula};
}}
"""


def stencil(index: int, element: str) -> str:
    return f"""
extern "C" __global__ void smooth(const {element} *in, {element} *out, int width, int height)
{{
    constexpr int reach = {index + 1}, side = 16 + 2 * reach;
    __shared__ {element} tile[side][side];
    int left = blockIdx.x * 16, top = blockIdx.y * 16;
    for (int i = threadIdx.y * 16 + threadIdx.x; i < side * side; i += 256) {{
        int x = min(max(left + i % side - reach, 0), width - 1);
        int y = min(max(top + i / side - reach, 0), height - 1);
        tile[i / side][i % side] = in[y * width + x];
    }}
    __syncthreads();
    {element} sum = 0;
    for (int dy = 0; dy <= 2 * reach; dy++)
        for (int dx = 0; dx <= 2 * reach; dx++)
            sum += tile[threadIdx.y + dy][threadIdx.x + dx] * (1 + (dx == reach) + (dy == reach));
    int x = left + threadIdx.x, y = top + threadIdx.y;
    if (x < width && y < height)
        out[y * width + x] = sum;
}}
"""


def reduction(index: int, element: str) -> str:
    return f"""
extern "C" __global__ void dot(const {element} *x, const {element} *y, {element} *total, size_t n)
{{
    constexpr unsigned block = {128 << index};
    __shared__ {element} partial[block];
    {element} sum = 0;
    for (size_t i = size_t(blockIdx.x) * block + threadIdx.x; i < n; i += gridDim.x * block)
        sum += x[i] * y[i];
    partial[threadIdx.x] = sum;
    for (unsigned half = block / 2; half > 0; half /= 2) {{
        __syncthreads();
        if (threadIdx.x < half)
            partial[threadIdx.x] += partial[threadIdx.x + half];
    }}
    if (threadIdx.x == 0)
        atomicAdd(total, partial[0]);
}}
"""


def matrix(index: int, element: str) -> str:
    return f"""
extern "C" __global__ void product(const {element} *a, const {element} *b, {element} *c, int n)
{{
    constexpr int tile = {8 * (index + 1)};
    __shared__ {element} rows[tile][tile], columns[tile][tile + 1];
    int row = blockIdx.y * tile + threadIdx.y, column = blockIdx.x * tile + threadIdx.x;
    {element} sum = 0;
    for (int start = 0; start < n; start += tile) {{
        int x = start + threadIdx.x, y = start + threadIdx.y;
        rows[threadIdx.y][threadIdx.x] = row < n && x < n ? a[row * n + x] : 0;
        columns[threadIdx.y][threadIdx.x] = y < n && column < n ? b[y * n + column] : 0;
        __syncthreads();
        for (int k = 0; k < tile; k++)
            sum += rows[threadIdx.y][k] * columns[k][threadIdx.x];
        __syncthreads();
    }}
    if (row < n && column < n)
        c[row * n + column] = sum;
}}
"""


PRIMITIVES = {
    "block_reduce": ("T, block", "reduce(items, items[0], storage)"),
    "block_scan": ("T, block", "inclusive_scan(items, items, storage)"),
    "block_radix_sort": ("T, block, each", "sort(items, storage)"),
    "block_exchange": ("T, block, each", "blocked_to_striped(items, items, storage)"),
}


def primitive(name: str, element: str, block: int) -> str:
    parameters, call = PRIMITIVES[name]
    return f"""#include <rocprim/rocprim.hpp>

extern "C" __global__ void __launch_bounds__({block}) apply({element} *data)
{{
    using T = {element};
    constexpr unsigned block = {block}, each = 4;
    using Primitive = rocprim::{name}<{parameters}>;
    __shared__ Primitive::storage_type storage;
    T items[each], *own = data + blockIdx.x * block * each;
    rocprim::block_load_direct_blocked(threadIdx.x, own, items);
    Primitive().{call};
    rocprim::block_store_direct_blocked(threadIdx.x, own, items);
}}
"""


def everyday() -> dict[str, str]:
    return {
        f"{kind.__name__}_{element}_{index}": kind(index, element)
        for kind in (elementwise, stencil, reduction, matrix)
        for element in TYPES
        for index in range(4)
    }


def with_rocprim() -> dict[str, str]:
    return {
        f"{name}_{element}_{block}": primitive(name, element, block)
        for name in PRIMITIVES
        for element in ("float", "int")
        for block in (128, 256)
    }


def write(folder: Path, texts: dict[str, str]) -> list[str]:
    for name, text in texts.items():
        (folder / f"{name}.hip").write_text(f"#include <hip/hip_runtime.h>\n{text}")
    return [f"{name}.hip" for name in texts]
