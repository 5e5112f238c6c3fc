//! What is in a built module: its target, kernels and globals.

mod amd;
mod cooperative;
mod host;
pub(crate) mod intermediate;
pub(crate) mod name;
mod ptx;

use object::read::elf::{ElfFile64, ProgramHeader, SectionHeader};
use object::{LittleEndian, elf};

use crate::Target;
use crate::format::{FormatError, bad, bad_elf};

type Elf<'a> = ElfFile64<'a, LittleEndian>;

/// The description of one module, built for one target.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CodeObject {
    /// What it was built for.
    pub target: Target,
    /// The code object version. For PTX the ISA version times ten, for the host hipkiln's own.
    pub version: u32,
    /// Its kernels, ordered by name.
    pub kernels: Vec<Kernel>,
    /// Its `__device__` and `__constant__` variables, ordered by name.
    pub globals: Vec<Global>,
}

/// One kernel of a [`CodeObject`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kernel {
    /// Its symbol, which is mangled unless the kernel is `extern "C"`.
    pub name: String,
    /// The arguments that the source declares.
    pub arguments: Vec<Argument>,
    /// The kinds of the arguments that the runtime adds, such as `hidden_global_offset_x`.
    pub hidden_arguments: Vec<String>,
    /// Whether it can reach a barrier for the whole grid, which needs a cooperative launch.
    pub is_cooperative: bool,
    /// The most threads in a block.
    pub max_block: u32,
    /// Threads in a wave. On the host the device decides.
    pub wave_size: Option<u32>,
    /// Static shared memory (LDS) for each block, in bytes. PTX leaves that to the driver.
    pub shared_bytes: Option<u32>,
    /// Scratch memory for each thread, in bytes. Only AMDGPU code states it.
    pub scratch_bytes: Option<u32>,
    /// Register use. Only AMDGPU code states it.
    pub registers: Option<Registers>,
    /// The length of its machine code. Only AMDGPU code states it.
    pub code_bytes: Option<u64>,
}

/// One argument of a [`Kernel`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Argument {
    /// Where it starts among the arguments, in bytes.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// What it is.
    pub kind: ArgumentKind,
}

/// What an [`Argument`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ArgumentKind {
    /// The address of device memory.
    Pointer,
    /// A number or a structure.
    Value,
    /// A pointer or a 64-bit integer: PTX does not always tell them apart.
    PointerOrValue,
    /// Something that only OpenCL can pass, such as an image.
    Other,
}

/// The registers that a [`Kernel`] uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Registers {
    /// Scalar registers for each wave.
    pub scalar: u32,
    /// Vector registers for each thread.
    pub vector: u32,
    /// Accumulation registers for each thread.
    pub accumulation: u32,
    /// Scalar registers spilled.
    pub scalar_spills: u32,
    /// Vector registers spilled.
    pub vector_spills: u32,
}

/// A variable of a [`CodeObject`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Global {
    /// Its symbol.
    pub name: String,
    /// Its size in bytes.
    pub size: u64,
}

impl CodeObject {
    /// Reads an AMDGPU code object, PTX, or a module that hipkiln built for the host.
    pub fn parse(bytes: &[u8]) -> Result<CodeObject, FormatError> {
        if let Some(cause) = intermediate::cause(bytes) {
            return Err(bad(cause));
        }
        let mut code = if bytes.starts_with(&elf::ELFMAG) {
            let file = Elf::parse(bytes).map_err(bad_elf)?;
            check_complete(&file)?;
            match file.elf_header().e_machine.get(LittleEndian) {
                elf::EM_AMDGPU => amd::parse(&file)?,
                _ => host::parse(&file)?,
            }
        } else {
            ptx::parse(bytes)?
        };
        code.kernels.sort_by(|a, b| a.name.cmp(&b.name));
        code.globals.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(code)
    }

    /// Checks that `bytes` are a linked module that was built for `target`.
    ///
    /// Of AMDGPU code it reads only the header, as loaders go by that.
    pub fn check_target(bytes: &[u8], target: Target) -> Result<(), FormatError> {
        if bytes.starts_with(b"BC\xc0\xde") {
            return Err(bad("it is LLVM bitcode"));
        }
        let found = match (Elf::parse(bytes), target) {
            (Ok(file), _) if file.elf_header().e_type.get(LittleEndian) != elf::ET_DYN => {
                return Err(bad("it has not been linked"));
            }
            (Ok(file), Target::Amd(wanted))
                if file.elf_header().e_machine.get(LittleEndian) == elf::EM_AMDGPU =>
            {
                amd::built_for(&file, wanted)?.into()
            }
            _ => CodeObject::parse(bytes)?.target,
        };
        if found != target {
            return Err(bad(format_args!("it is for {found}")));
        }
        Ok(())
    }
}

/// Loaders take no length, so all that the headers point to must be there.
fn check_complete(file: &Elf) -> Result<(), FormatError> {
    let endian = file.endian();
    let data = file.data();
    if file
        .elf_program_headers()
        .iter()
        .any(|segment| segment.data(endian, data).is_err())
    {
        return Err(bad(
            "the ELF file is cut short: a segment lies past its end",
        ));
    }
    for section in file.elf_section_table().iter() {
        section.data(endian, data).map_err(bad_elf)?;
    }
    Ok(())
}
