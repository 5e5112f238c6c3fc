//! Puts the bundle of device code into a host object that was compiled with a placeholder.
//!
//! Such an object depends on the bundle only through the bytes of its section `.hip_fatbin`. LLVM
//! writes one section after another, each at its alignment, and then their headers. Doing that again
//! with the bundle gives the object that the compiler would have written.

use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as Le, U64, pod};

const SECTION: &[u8] = b".hip_fatbin";
/// Sections that hold a copy of the module, from which a link may take the placeholder.
const BITCODE_SECTIONS: [&[u8]; 2] = [b".llvm.lto", b".llvmbc"];

/// A relocatable host object, as LLVM writes it.
pub struct HostObject<'a> {
    bytes: &'a [u8],
    header: FileHeader64<Le>,
    sections: &'a [SectionHeader64<Le>],
    /// The number of the section that holds the placeholder.
    placeholder: Option<usize>,
}

impl<'a> HostObject<'a> {
    /// Reads an object that was compiled with `placeholder` for its bundle. The error says why the
    /// real bundle would have changed more than one section.
    pub fn read(bytes: &'a [u8], placeholder: &[u8]) -> Result<HostObject<'a>, &'static str> {
        const NOT_ELF: &str = "it is no relocatable ELF object";
        let header = FileHeader64::<Le>::parse(bytes).map_err(|_| NOT_ELF)?;
        if !header.is_little_endian() || header.e_type(Le) != elf::ET_REL {
            return Err(NOT_ELF);
        }
        let table = header.sections(Le, bytes).map_err(|_| NOT_ELF)?;
        let mut object = HostObject {
            bytes,
            header: *header,
            sections: table.iter().as_slice(),
            placeholder: None,
        };
        for (number, section) in table.iter().enumerate() {
            let name = table.section_name(Le, section).map_err(|_| NOT_ELF)?;
            let content = section.data(Le, bytes).map_err(|_| NOT_ELF)?;
            if BITCODE_SECTIONS.contains(&name) {
                return Err("it holds bitcode");
            }
            if name == SECTION {
                if content != placeholder || object.placeholder.is_some() {
                    return Err("the compiler has written more than the bundle into its section");
                }
                object.placeholder = Some(number);
            }
        }
        let copies = memchr::memmem::find_iter(bytes, placeholder).count();
        if copies != usize::from(object.embeds_bundle()) {
            return Err("it has the bundle in another place");
        }
        if object.embeds_bundle() {
            object.check_layout(placeholder)?;
        }
        Ok(object)
    }

    fn check_layout(&self, placeholder: &[u8]) -> Result<(), &'static str> {
        for section in self.sections {
            // It is placed by the alignment that it had before, which its header no longer shows.
            if section.sh_flags(Le) & u64::from(elf::SHF_COMPRESSED) != 0 {
                return Err("it has a compressed section");
            }
            if section.sh_addralign(Le) > self.bytes.len() as u64 {
                return Err("a section's alignment is larger than the file");
            }
        }
        if self.lay_out(placeholder, self.bytes.len()).as_deref() != Some(self.bytes) {
            return Err("its sections are laid out in an unfamiliar way");
        }
        Ok(())
    }

    /// Whether it has kernels or device variables. If not, it is complete as it is.
    pub fn embeds_bundle(&self) -> bool {
        self.placeholder.is_some()
    }

    /// The object with this bundle in the placeholder's place.
    pub fn with_bundle(&self, bundle: &[u8]) -> Vec<u8> {
        self.lay_out(bundle, usize::MAX).expect("there is no limit")
    }

    /// It gives up once it has written more than `most` bytes.
    fn lay_out(&self, bundle: &[u8], most: usize) -> Option<Vec<u8>> {
        let mut sections = self.sections.to_vec();
        let content = |number: usize| {
            self.sections[number]
                .data(Le, self.bytes)
                .unwrap_or_default()
        };
        // An empty section comes before one that fills the same place.
        let mut order: Vec<usize> = (1..sections.len()).collect();
        order.sort_by_key(|&number| (sections[number].sh_offset(Le), !content(number).is_empty()));

        let mut bytes = Vec::with_capacity(self.bytes.len() + bundle.len());
        bytes.extend_from_slice(pod::bytes_of(&self.header));
        for number in order {
            let section = &mut sections[number];
            section.sh_offset = align(&mut bytes, section.sh_addralign(Le));
            if Some(number) == self.placeholder {
                section.sh_size = U64::new(Le, bundle.len() as u64);
                bytes.extend_from_slice(bundle);
            } else {
                bytes.extend_from_slice(content(number));
            }
            if bytes.len() > most {
                return None;
            }
        }
        let header = FileHeader64 {
            e_shoff: align(&mut bytes, 8),
            ..self.header
        };
        bytes.extend_from_slice(pod::bytes_of_slice(&sections));
        bytes[..size_of_val(&header)].copy_from_slice(pod::bytes_of(&header));
        Some(bytes)
    }
}

/// Pads the file, and returns its length.
fn align(bytes: &mut Vec<u8>, alignment: u64) -> U64<Le> {
    bytes.resize(bytes.len().next_multiple_of(alignment.max(1) as usize), 0);
    U64::new(Le, bytes.len() as u64)
}
