//! The format in which `hipkiln-build` hands a library of modules to `hipkiln`.
//!
//! A library has one *archive* for each target, so a program reads no code but its own GPU's.
//! Numbers are little-endian `u64`s, and text follows its length.
//!
//! ```text
//! library  magic, version, folder, count, count × (target, length, file), embedded archives,
//!          limits
//! limits   count, count × (count, count × pattern, count, count × module)
//! archive  chunks, names, count × entry, count
//! entry    name (start, length), chunk (start, length, unpacked length), code (start, length)
//! ```
//!
//! A chunk is a zlib stream that holds neighbouring modules, as variants compress far better
//! together. Entries are sorted by name and have one size, so a look-up is a binary search.
//! With a `folder`, the archives are the named files in it rather than embedded. Their names
//! end in `.shelf`.
//!
//! Version 1 has no limits, and its chunks are zstd frames.

use std::cmp::Ordering;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;

use crate::format::{FormatError, Method, Reader, bad, range, unpack};
use crate::{Target, TargetPattern};

const MAGIC: &[u8] = b"hipkiln\0";
const VERSION: u64 = 2;
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// Small enough to unpack in about the time that a driver takes to load a module.
const CHUNK_BYTES: usize = 256 << 10;
const ENTRY_BYTES: u64 = 7 * 8;

/// A library's table of contents.
#[derive(Debug, PartialEq, Eq)]
pub struct Contents {
    /// Where the build left the archives. Empty if they are embedded.
    pub folder: String,
    /// The archives, in the order in which they are stored.
    pub archives: Vec<ArchiveEntry>,
}

/// One archive in the [`Contents`].
#[derive(Debug, PartialEq, Eq)]
pub struct ArchiveEntry {
    /// What its modules were built for.
    pub target: Target,
    /// Its length in bytes.
    pub len: u64,
    /// Its file name, which holds a hash of its contents so that another build's is never taken.
    pub file: String,
}

impl Contents {
    /// The start of a library. Embedded archives follow it directly.
    pub fn to_bytes(&self) -> Vec<u8> {
        let count = self.archives.len() as u64;
        let mut fields = vec![
            MAGIC.into(),
            number(VERSION),
            text(&self.folder),
            number(count),
        ];
        for ArchiveEntry { target, len, file } in &self.archives {
            fields.extend([text(&target.to_string()), number(*len), text(file)]);
        }
        fields.concat()
    }

    /// Reads the start of a library, and returns the rest too.
    pub fn parse(bytes: &[u8]) -> Result<(Contents, &[u8]), FormatError> {
        let mut reader = Reader::new(bytes, 0);
        if reader.take(MAGIC.len() as u64) != Ok(MAGIC) {
            return Err(bad("it is not a library made by hipkiln-build"));
        }
        let version = reader.u64()?;
        if !(1..=VERSION).contains(&version) {
            return Err(bad(format_args!(
                "its format is version {version}, and this hipkiln reads up to {VERSION}: \
                 use the same release of hipkiln and hipkiln-build"
            )));
        }
        let mut contents = Contents {
            folder: reader.text()?.into(),
            archives: Vec::new(),
        };
        for _ in 0..reader.u64()? {
            let target = reader.text()?.parse().map_err(bad)?;
            contents.archives.push(ArchiveEntry {
                target,
                len: reader.u64()?,
                file: reader.text()?.into(),
            });
        }
        Ok((contents, &bytes[reader.at as usize..]))
    }

    /// Splits that rest into the embedded archives, if there are any, and the limits.
    pub fn split<'a>(&self, rest: &'a [u8]) -> Result<(Vec<&'a [u8]>, &'a [u8]), FormatError> {
        let mut reader = Reader::new(rest, 0);
        let mut archives = Vec::new();
        if self.folder.is_empty() {
            for archive in &self.archives {
                archives.push(reader.take(archive.len)?);
            }
        }
        Ok((archives, &rest[reader.at as usize..]))
    }
}

fn number(number: u64) -> Vec<u8> {
    number.to_le_bytes().into()
}

fn text(text: &str) -> Vec<u8> {
    [number(text.len() as u64), text.into()].concat()
}

/// Modules that the build script gives to some targets only, whichever it was asked for.
pub struct Limit<'a> {
    /// The targets.
    pub patterns: &'a [TargetPattern],
    /// The modules.
    pub modules: Vec<&'a str>,
}

/// The end of a library.
pub fn write_limits(limits: &[Limit]) -> Vec<u8> {
    let mut bytes = number(limits.len() as u64);
    for Limit { patterns, modules } in limits {
        bytes.extend(number(patterns.len() as u64));
        for pattern in *patterns {
            bytes.extend(text(pattern.as_str()));
        }
        bytes.extend(number(modules.len() as u64));
        for module in modules {
            bytes.extend(text(module));
        }
    }
    bytes
}

/// The patterns that the end of a library has for a module, if it has any.
pub fn limit_of(limits: &[u8], module: &str) -> Result<Option<Vec<TargetPattern>>, FormatError> {
    if limits.is_empty() {
        return Ok(None);
    }
    let mut reader = Reader::new(limits, 0);
    for _ in 0..reader.u64()? {
        let mut patterns = Vec::new();
        for _ in 0..reader.u64()? {
            patterns.push(TargetPattern::parse(reader.text()?).map_err(bad)?);
        }
        for _ in 0..reader.u64()? {
            if reader.text()? == module {
                return Ok(Some(patterns));
            }
        }
    }
    Ok(None)
}

/// Writes an archive, holding one chunk in memory at a time. `modules` come in order of name.
pub fn write_archive<'a>(
    out: &mut impl Write,
    modules: impl IntoIterator<Item = io::Result<(&'a str, Vec<u8>)>>,
) -> io::Result<()> {
    let mut modules = modules.into_iter().peekable();
    let mut names = String::new();
    let mut entries = Vec::new();
    let mut chunk = Vec::new();
    let mut written = 0;
    let mut first_of_chunk = 0;
    let mut previous = None;
    while let Some(module) = modules.next() {
        let (name, code) = module?;
        if previous.replace(name) >= Some(name) {
            return Err(io::Error::other(format!(
                "module {name} is repeated or out of order"
            )));
        }
        entries.push([names.len(), name.len(), 0, 0, 0, chunk.len(), code.len()]);
        names.push_str(name);
        chunk.extend(code);
        if chunk.len() >= CHUNK_BYTES || modules.peek().is_none() {
            // Cargo does not optimise a build script, so higher levels are slow there.
            let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(2));
            encoder.write_all(&chunk)?;
            let packed = encoder.finish()?;
            out.write_all(&packed)?;
            for entry in &mut entries[first_of_chunk..] {
                entry[2..5].copy_from_slice(&[written, packed.len(), chunk.len()]);
            }
            written += packed.len();
            first_of_chunk = entries.len();
            chunk.clear();
        }
    }
    for entry in &mut entries {
        entry[0] += written;
    }
    let numbers = entries.iter().flatten().copied().chain([entries.len()]);
    out.write_all(names.as_bytes())?;
    out.write_all(
        &numbers
            .flat_map(|n| (n as u64).to_le_bytes())
            .collect::<Vec<_>>(),
    )
}

/// The modules of a library for one target.
#[derive(Clone, Copy)]
pub struct Archive<'a> {
    bytes: &'a [u8],
    entries: u64,
    count: u64,
}

impl<'a> Archive<'a> {
    /// Finds the index of an archive, and reads nothing else.
    pub fn parse(bytes: &'a [u8]) -> Result<Archive<'a>, FormatError> {
        let end = (bytes.len() as u64).saturating_sub(8);
        let count = Reader::new(bytes, end).u64()?;
        let entries = count
            .checked_mul(ENTRY_BYTES)
            .and_then(|len| end.checked_sub(len));
        Ok(Archive {
            bytes,
            entries: entries.ok_or_else(|| bad("its index is damaged"))?,
            count,
        })
    }

    /// The names of the modules, in order.
    pub fn names(self) -> impl Iterator<Item = Result<&'a str, FormatError>> {
        (0..self.count).map(move |index| Ok(self.entry(index)?.0))
    }

    /// Unpacks a module, if the archive has it.
    pub fn module(self, name: &str) -> Result<Option<Vec<u8>>, FormatError> {
        let mut low = 0;
        let mut high = self.count;
        while low < high {
            let middle = low + (high - low) / 2;
            let (found, mut entry) = self.entry(middle)?;
            match found.cmp(name) {
                Ordering::Less => low = middle + 1,
                Ordering::Greater => high = middle,
                Ordering::Equal => {
                    let chunk = self.chunk([entry.u64()?, entry.u64()?, entry.u64()?])?;
                    return Ok(Some(range(&chunk, entry.u64()?, entry.u64()?)?.to_vec()));
                }
            }
        }
        Ok(None)
    }

    fn chunk(self, [start, len, unpacked_len]: [u64; 3]) -> Result<Vec<u8>, FormatError> {
        let mut packed = range(self.bytes, start, len)?;
        let method = if packed.starts_with(ZSTD_MAGIC) {
            Method::Zstd
        } else {
            Method::Zlib
        };
        unpack(method, &mut packed, unpacked_len)
    }

    /// An entry's name, and a reader at its other fields.
    fn entry(self, index: u64) -> Result<(&'a str, Reader<'a>), FormatError> {
        let mut entry = Reader::new(self.bytes, self.entries + index * ENTRY_BYTES);
        let name = range(self.bytes, entry.u64()?, entry.u64()?)?;
        Ok((
            std::str::from_utf8(name).map_err(|_| bad("its index is damaged"))?,
            entry,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive(names: &[String]) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        write_archive(
            &mut bytes,
            names
                .iter()
                .map(|name| Ok((&**name, name.repeat(9).into()))),
        )?;
        Ok(bytes)
    }

    #[test]
    fn an_archive_of_100_000_modules_finds_each_by_name() {
        let names: Vec<_> = (0..100_000).map(|n| format!("gemm_{n:06}")).collect();
        let bytes = archive(&names).unwrap();
        let archive = Archive::parse(&bytes).unwrap();
        assert!(archive.names().map(Result::unwrap).eq(&names));
        for name in names.iter().step_by(997).chain(names.last()) {
            assert_eq!(archive.module(name), Ok(Some(name.repeat(9).into())));
        }
        assert_eq!(archive.module("gemm_"), Ok(None));
    }

    #[test]
    fn a_changed_byte_of_a_chunk_never_gives_other_code() {
        let bytes = archive(&["saxpy".into()]).unwrap();
        for at in 0..bytes.len() - ENTRY_BYTES as usize - 8 {
            let mut changed = bytes.clone();
            changed[at] ^= 1;
            if let Ok(Some(code)) = Archive::parse(&changed).unwrap().module("saxpy") {
                assert_eq!(code, b"saxpy".repeat(9));
            }
        }
    }

    #[test]
    fn a_repeated_name_is_refused() {
        assert!(archive(&["a".into(), "a".into()]).is_err());
    }

    #[test]
    fn another_version_is_refused_with_both_numbers() {
        let label = ArchiveEntry {
            target: Target::Cuda(90),
            len: 3,
            file: "x".into(),
        };
        let contents = Contents {
            folder: "/f".into(),
            archives: vec![label],
        };
        let mut bytes = contents.to_bytes();
        assert_eq!(Contents::parse(&bytes), Ok((contents, &[][..])));
        bytes[8] = 3;
        let message = Contents::parse(&bytes).unwrap_err().to_string();
        assert!(
            message.contains("version 3, and this hipkiln reads up to 2"),
            "{message}"
        );
    }
}
