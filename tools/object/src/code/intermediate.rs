//! Recognises device code that a compiler has not yet turned into machine code.

use object::{Object, ObjectSection};

use super::Elf;

/// What to say of SPIR-V.
pub(crate) const SPIRV: &str = "it is SPIR-V, which becomes machine code only when HIP loads it: \
                                compile it for a processor, as with --offload-arch=gfx90a";

const BITCODE: &str = "it is LLVM bitcode, as -fgpu-rdc and -emit-llvm make, which becomes machine \
                       code only when it is linked: take the linked file, or compile without them";

const RELOCATABLE: &str = "it was compiled with -fgpu-rdc, so its kernels become machine code only \
                           when it is linked: take the linked file, or compile without -fgpu-rdc";

const BITCODE_MAGIC: &[u8] = b"BC\xc0\xde";
const SPIRV_MAGIC: &[u8] = b"\x03\x02\x23\x07";
/// The new offload driver packs the bitcode of several targets into such a file.
const OFFLOAD_BINARY_MAGIC: &[u8] = b"\x10\xff\x10\xad";

/// How the files of intermediate code start, other than those that are ELF.
pub const INTERMEDIATE_MAGICS: [&[u8]; 3] = [BITCODE_MAGIC, SPIRV_MAGIC, OFFLOAD_BINARY_MAGIC];

/// What these bytes are and how to get a code object from them, if they are such code.
pub(super) fn cause(bytes: &[u8]) -> Option<&'static str> {
    match bytes.get(..4)? {
        BITCODE_MAGIC => return Some(BITCODE),
        SPIRV_MAGIC => return Some(SPIRV),
        OFFLOAD_BINARY_MAGIC => return Some(RELOCATABLE),
        _ => {}
    }
    // The old offload driver gives each target a section, and the new one has one for all.
    for section in Elf::parse(bytes).ok()?.sections() {
        let name = section.name().ok()?;
        if name.starts_with("__CLANG_OFFLOAD_BUNDLE__") || name == ".llvm.offloading" {
            return Some(RELOCATABLE);
        }
    }
    None
}
