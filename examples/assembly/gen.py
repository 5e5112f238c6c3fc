"""Writes one assembly file for each entry of logic/*.json. Usage: gen.py TARGET FOLDER

Each kernel takes a pointer, runs as one block, and stores `step * i` in element i.
"""

import json
import sys
from pathlib import Path


def kernel(name: str, step: int, processor: str) -> str:
    gfx9 = processor.startswith("gfx9")
    wait = "s_wait_kmcnt 0" if processor.startswith("gfx12") else "s_waitcnt lgkmcnt(0)"
    # These processors split one register file between vectors and accumulators.
    split = processor.startswith(("gfx90a", "gfx94", "gfx95", "gfx9-4"))
    mode = ".amdhsa_accum_offset 4" if split else "" if gfx9 else ".amdhsa_wavefront_size32 1"
    return f"""\
.text
.protected {name}
.globl {name}
.p2align 8
.type {name},@function
{name}:
    s_load_dwordx2 s[2:3], s[0:1], 0
    v_and_b32 v0, 0x3ff, v0
    v_mul_u32_u24 v1, {step}, v0
    v_lshlrev_b32 v0, 2, v0
    {wait}
    global_store_dword v0, v1, s[2:3]
    s_endpgm
.size {name}, .-{name}

.rodata
.p2align 6
.amdhsa_kernel {name}
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_kernarg_size 8
    .amdhsa_next_free_vgpr 2
    .amdhsa_next_free_sgpr 4
    {mode}
.end_amdhsa_kernel

.amdgpu_metadata
amdhsa.version: [1, {2 if processor.endswith("generic") else 1}]
amdhsa.kernels:
  - .name: {name}
    .symbol: {name}.kd
    .args:
      - {{.offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}}
    .kernarg_segment_size: 8
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .wavefront_size: {64 if gfx9 else 32}
    .sgpr_count: 4
    .vgpr_count: 2
    .max_flat_workgroup_size: 1024
.end_amdgpu_metadata
"""


def main(target: str, folder: str) -> None:
    for logic in sorted(Path("logic").glob("*.json")):
        for name, step in json.loads(logic.read_text()).items():
            Path(folder, f"{name}.s").write_text(kernel(name, step, target.split(":")[0]))


if __name__ == "__main__":
    main(*sys.argv[1:])
