//! All the device code in a file, whichever kind of file it is.

use serde::Serialize;

use crate::bundle::{self, Entry};
use crate::code::CodeObject;
use crate::code::intermediate::INTERMEDIATE_MAGICS;
use crate::format::FormatError;

/// What a code object, a bundle, or a file made by hipcc holds.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Contents {
    /// Each code object, with its length in bytes.
    pub objects: Vec<(CodeObject, usize)>,
    /// The entries of bundles that cannot be described.
    pub unread: Vec<UnreadEntry>,
}

/// An entry of a bundle that cannot be described.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct UnreadEntry {
    /// Its target, or else its id as the bundle spells it.
    pub id: String,
    /// The length of its code.
    pub bytes: u64,
    /// Why it is not read.
    pub cause: String,
    /// Whether it ought to be readable, as it is for a known processor.
    #[serde(skip)]
    pub is_damaged: bool,
}

impl Contents {
    /// Whether a file that starts so may be ELF, a bundle or PTX. Bitcode and the like pass too, as
    /// [`Contents::read`] has more to say about them.
    pub fn may_start_with(head: &[u8]) -> bool {
        let binary = [
            &object::elf::ELFMAG,
            bundle::MAGIC,
            bundle::COMPRESSED_MAGIC,
        ];
        let mut magics = binary.iter().chain(&INTERMEDIATE_MAGICS);
        if magics.any(|magic| head.starts_with(magic)) {
            return true;
        }
        // In PTX, only comments come before this.
        String::from_utf8_lossy(head).contains(".version")
    }

    /// Reads every entry of the file's bundles. A file without bundles must be a code object.
    pub fn read(file: &[u8]) -> Result<Contents, FormatError> {
        let bundles = bundle::read_all(file)?;
        let mut contents = Contents::default();
        if bundles.is_empty() {
            let code = CodeObject::parse(file)?;
            contents.objects.push((code, file.len()));
        }
        for bundle in bundles {
            for entry in &bundle.entries {
                contents.add(entry);
            }
            for entry in bundle.unknown {
                contents.unread.push(UnreadEntry {
                    cause: entry.cause().into(),
                    id: entry.id,
                    bytes: entry.code.len() as u64,
                    is_damaged: false,
                });
            }
        }
        Ok(contents)
    }

    fn add(&mut self, entry: &Entry) {
        let unread = |cause: String, is_damaged: bool| UnreadEntry {
            id: entry.target.to_string(),
            bytes: entry.code.len() as u64,
            cause,
            is_damaged,
        };
        if entry.is_empty() {
            let cause = "it is empty: none of the linked objects had code for it";
            self.unread.push(unread(cause.into(), false));
            return;
        }
        match CodeObject::parse(&entry.code) {
            Ok(code) => self.objects.push((code, entry.code.len())),
            Err(cause) => {
                let is_damaged = entry.target.processor.is_known();
                self.unread.push(unread(cause.to_string(), is_damaged));
            }
        }
    }
}
