//! Offload bundles: the code objects of one module, for several AMDGPU targets.

use object::{FileFlags, Object, ObjectSection, ObjectSymbol};

use crate::AmdTarget;
use crate::code::intermediate::SPIRV;
use crate::format::{FormatError, Method, Reader, Result, bad, bad_elf, range, unpack};

/// How a bundle starts, unless it is compressed.
pub const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub(crate) const COMPRESSED_MAGIC: &[u8] = b"CCOB";
/// The runtime maps code objects straight from the file, so each starts on a page.
const ALIGNMENT: usize = 4096;
/// Every bundle has an empty entry for the host, which LLVM's bundler insists on.
const HOST_ID: &str = "host-x86_64-unknown-linux-gnu-";

/// One code object of a bundle.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// What the bundle says that the code is for.
    pub target: AmdTarget,
    /// The code object.
    pub code: Vec<u8>,
}

impl Entry {
    /// Whether it was linked from nothing, as happens with `-fgpu-rdc` if no object has code for
    /// its target. Such a file's header names no processor.
    pub fn is_empty(&self) -> bool {
        let Ok(file) = object::File::parse(&*self.code) else {
            return false;
        };
        matches!(file.flags(), FileFlags::Elf { e_flags: 0, .. })
            && file.dynamic_symbols().all(|symbol| !symbol.is_definition())
    }
}

/// All that one bundle holds, but for its empty entry for the host.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bundle {
    /// The entries for AMDGPU targets.
    pub entries: Vec<Entry>,
    /// The entries whose ids name something else.
    pub unknown: Vec<UnknownEntry>,
}

/// An entry of a bundle whose id is no [`AmdTarget`]: SPIR-V, say, or a target of a later release.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnknownEntry {
    /// Its id, as the bundle spells it.
    pub id: String,
    /// Its content.
    pub code: Vec<u8>,
}

impl UnknownEntry {
    /// Why it is not read, and what to do about that.
    pub fn cause(&self) -> &'static str {
        if self.id.contains("spirv") {
            return SPIRV;
        }
        "its id names no AMDGPU target that this release of hipkiln knows"
    }
}

/// Makes a bundle that `clang-offload-bundler` and the HIP runtime read.
pub fn write(objects: &[(AmdTarget, &[u8])]) -> Vec<u8> {
    let id = |target| format!("hipv4-amdgcn-amd-amdhsa--{target}");
    write_entries(objects.iter().map(|&(target, code)| (id(target), code)))
}

/// Makes a bundle of entries with any ids.
pub fn write_entries<'a>(contents: impl IntoIterator<Item = (String, &'a [u8])>) -> Vec<u8> {
    let mut entries = vec![(HOST_ID.to_string(), &[][..])];
    entries.extend(contents);

    let mut bundle = [MAGIC, &(entries.len() as u64).to_le_bytes()].concat();
    let mut end = bundle.len() + entries.iter().map(|(id, _)| 24 + id.len()).sum::<usize>();
    for (id, code) in &entries {
        let start = end.next_multiple_of(ALIGNMENT);
        bundle.extend(
            [start, code.len(), id.len()]
                .iter()
                .flat_map(|&n| (n as u64).to_le_bytes()),
        );
        bundle.extend(id.as_bytes());
        end = start + code.len();
    }
    for (_, code) in entries {
        bundle.resize(bundle.len().next_multiple_of(ALIGNMENT), 0);
        bundle.extend(code);
    }
    bundle
}

/// Finds the bundles in a file, and gives the AMDGPU entries of each.
///
/// The file may be a bundle, compressed or not, or an object, library or executable made by
/// hipcc, which holds one bundle for each source. Any other file has none.
pub fn read(file: &[u8]) -> std::result::Result<Vec<Vec<Entry>>, FormatError> {
    Ok(read_all(file)?
        .into_iter()
        .map(|bundle| bundle.entries)
        .collect())
}

/// As [`read`], but it also lists the entries that are not for an AMDGPU target.
pub fn read_all(file: &[u8]) -> std::result::Result<Vec<Bundle>, FormatError> {
    let mut rest = file;
    if file.starts_with(&object::elf::ELFMAG) {
        let elf = object::File::parse(file).map_err(bad_elf)?;
        let Some(section) = elf.section_by_name(".hip_fatbin") else {
            return Ok(Vec::new());
        };
        rest = section.data().map_err(bad_elf)?;
    }
    let mut bundles = Vec::new();
    loop {
        let (bundle, len) = if rest.starts_with(MAGIC) {
            read_plain(rest)?
        } else if rest.starts_with(COMPRESSED_MAGIC) {
            let (plain, len) = decompress(rest)?;
            (read_plain(&plain)?.0, len)
        } else {
            return Ok(bundles);
        };
        bundles.push(bundle);
        // The linker pads between bundles with zeros.
        rest = &rest[len..];
        rest = &rest[rest.iter().take_while(|&&byte| byte == 0).count()..];
    }
}

/// The bundle that starts `bytes`, and its length.
fn read_plain(bytes: &[u8]) -> Result<(Bundle, usize)> {
    let mut table = Reader::new(bytes, 0);
    if table.take(MAGIC.len() as u64)? != MAGIC {
        return Err(bad("what it unpacks to is not a bundle"));
    }
    let mut bundle = Bundle::default();
    let mut end = 0;
    let mut total = 0;
    for _ in 0..table.u64()? {
        let start = table.u64()?;
        let len = table.u64()?;
        let id = table.text()?;
        let code = range(bytes, start, len)?;
        end = end.max(start + len);
        total += len;
        if total > bytes.len() as u64 {
            return Err(bad("the bundle's entries overlap"));
        }
        match id.parse() {
            Ok(target) if id.contains("-amd-amdhsa-") => {
                bundle.entries.push(Entry {
                    target,
                    code: code.to_vec(),
                });
            }
            _ if id.starts_with("host-") => {}
            _ => bundle.unknown.push(UnknownEntry {
                id: id.into(),
                code: code.to_vec(),
            }),
        }
    }
    Ok((bundle, end.max(table.at) as usize))
}

/// What the compressed bundle that starts `bytes` unpacks to, and its own length.
fn decompress(bytes: &[u8]) -> Result<(Vec<u8>, usize)> {
    let mut header = Reader::new(bytes, COMPRESSED_MAGIC.len() as u64);
    let format = header.number(2)?;
    let method = header.number(2)?;
    // Formats 2 and 3 state the packed length too, but the decoder finds it in all three.
    let (skipped, width) = match format {
        1 => (0, 4),
        2 => (4, 4),
        3 => (8, 8),
        _ => {
            return Err(bad(format_args!(
                "compressed bundle format {format} is unknown"
            )));
        }
    };
    header.take(skipped)?;
    let len = header.number(width)?;
    let _hash = header.u64()?;
    let mut rest = &bytes[header.at as usize..];
    let plain = match method {
        0 => unpack(Method::Zlib, &mut rest, len)?,
        1 => unpack(Method::Zstd, &mut rest, len)?,
        _ => return Err(bad(format_args!("compression method {method} is unknown"))),
    };
    Ok((plain, bytes.len() - rest.len()))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn sample() -> (Vec<u8>, Vec<Entry>) {
        let entries =
            [("gfx90a:xnack-", vec![7; 5000]), ("gfx1100", vec![9; 3])].map(|(target, code)| {
                Entry {
                    target: target.parse().unwrap(),
                    code,
                }
            });
        let objects: Vec<_> = entries
            .iter()
            .map(|entry| (entry.target, &*entry.code))
            .collect();
        (write(&objects), entries.to_vec())
    }

    fn compressed(format: u8, method: u8, plain: &[u8]) -> Vec<u8> {
        let packed = if method == 1 {
            zstd::encode_all(plain, 3).unwrap()
        } else {
            let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
            encoder.write_all(plain).unwrap();
            encoder.finish().unwrap()
        };
        let len = (plain.len() as u64).to_le_bytes();
        let zeros = [0; 8];
        let (total, width) = [(0, 4), (4, 4), (8, 8)][usize::from(format) - 1];
        [
            b"CCOB",
            &[format, 0, method, 0],
            &zeros[..total],
            &len[..width],
            &zeros,
            &packed,
        ]
        .concat()
    }

    #[test]
    fn bundles_of_every_format_are_read_one_after_another() {
        let (plain, entries) = sample();
        let mut file = plain.clone();
        for (format, method) in [(1, 0), (1, 1), (2, 0), (2, 1), (3, 1)] {
            file.extend([0; 5]);
            file.extend(compressed(format, method, &plain));
        }
        assert_eq!(read(&file).unwrap(), vec![entries; 6]);
    }

    #[test]
    fn a_cut_bundle_is_an_error() {
        let (plain, _) = sample();
        for (file, from) in [(compressed(2, 1, &plain), 4), (plain, MAGIC.len())] {
            assert!((from..file.len()).all(|len| read(&file[..len]).is_err()));
        }
    }

    #[test]
    fn a_false_length_is_refused() {
        let mut file = compressed(3, 1, &sample().0);
        file[22] = 1;
        assert!(
            read(&file)
                .unwrap_err()
                .to_string()
                .contains("over the limit")
        );
    }
}
