//! All files that a preprocessor has found, packed so that clang can read them again anywhere.
//!
//! clang then sees nothing else, and sees these under their own names. So its work is the same.
//! No output of a preprocessor would do: `-E` loses the macros of pragmas and each column, and
//! `-frewrite-includes` decides conditions without `__COUNTER__` or `_Pragma`.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::base::digest::{Digest, encode};
use crate::base::paths::join;
use crate::base::scratch::Files;
use crate::error::{Doing, Error, Result};

/// What a preprocessor is asked, to show that two runs have read the same.
pub const TOKENS: [&str; 3] = ["-P", "-source-date-epoch", "0"];

/// Users' programs hold it, as MessagePack between its length and the files' bytes.
#[derive(Serialize, Deserialize)]
struct Index {
    tokens: Digest,
    /// Each path as the compiler spelled it, with the number of its file. For `#pragma once`, the
    /// paths of one file must stay one file.
    paths: Vec<(String, usize)>,
    sizes: Vec<usize>,
}

pub struct Sources<'a> {
    index: Index,
    bytes: &'a [u8],
}

impl<'a> Sources<'a> {
    /// `tokens` is the output of a preprocessor that ran in `dir`, with [`TOKENS`].
    pub fn pack(dir: &str, paths: Vec<String>, tokens: &[u8]) -> Result<Vec<u8>> {
        let mut index = Index {
            tokens: Digest::of(tokens),
            paths: Vec::new(),
            sizes: Vec::new(),
        };
        let mut numbers = HashMap::new();
        let mut bytes = Vec::new();
        for path in paths {
            let full = join(dir, &path);
            let file = std::fs::metadata(&full).doing("read", &full)?;
            let count = numbers.len();
            let number = *numbers.entry((file.dev(), file.ino())).or_insert(count);
            if number == count {
                let content = std::fs::read(&full).doing("read", &full)?;
                index.sizes.push(content.len());
                bytes.extend(content);
            }
            index.paths.push((path, number));
        }
        let index = encode(&index);
        Ok([&(index.len() as u32).to_le_bytes()[..], &index, &bytes].concat())
    }

    pub fn read(packed: &'a [u8]) -> Result<Sources<'a>> {
        let (length, rest) = packed.split_first_chunk().ok_or_else(damaged)?;
        let length = u32::from_le_bytes(*length) as usize;
        let (index, bytes) = rest.split_at_checked(length).ok_or_else(damaged)?;
        let index = rmp_serde::from_slice(index).map_err(|_| damaged())?;
        Ok(Sources { index, bytes })
    }

    /// Whether a link before a `..` makes two files' paths look alike, as clang's overlay has no links.
    pub fn is_ambiguous(&self, dir: &str) -> bool {
        let mut numbers = HashMap::new();
        let mut paths = self.index.paths.iter();
        paths.any(|(path, number)| {
            *numbers.entry(without_dots(dir, path)).or_insert(number) != number
        })
    }

    /// Writes the files, and gives the path of the overlay that shows them and the real `tools`.
    pub fn unpack(&self, dir: &str, tools: &[&str], files: &mut Files) -> Result<String> {
        let mut copies = Vec::new();
        let mut rest = self.bytes;
        for &size in &self.index.sizes {
            let (content, after) = rest.split_at_checked(size).ok_or_else(damaged)?;
            copies.push(files.write(&format!("{}.h", copies.len()), content)?);
            rest = after;
        }
        let entry = |path: &str, real: &str| json!({ "type": "file", "name": without_dots(dir, path), "external-contents": real });
        let mut roots: Vec<_> = tools.iter().map(|path| entry(path, path)).collect();
        for (path, number) in &self.index.paths {
            roots.push(entry(path, copies.get(*number).ok_or_else(damaged)?));
        }
        // clang crashes without its working folder, of which no file need have been read.
        let name = without_dots(dir, ".");
        roots.push(json!({ "type": "directory", "name": name, "contents": [] }));
        let overlay = json!({
            "version": 0,
            "use-external-names": false,
            "redirecting-with": "redirect-only",
            "roots": roots,
        });
        files.write("json", overlay.to_string())
    }

    /// Whether a preprocessor that was shown these files has made what the first one did.
    pub fn has_tokens(&self, tokens: &[u8]) -> bool {
        self.index.tokens == Digest::of(tokens)
    }
}

fn without_dots(dir: &str, path: &str) -> String {
    let full = join(dir, path);
    let mut names = Vec::new();
    for name in full.split('/') {
        match name {
            "" | "." => {}
            ".." => _ = names.pop(),
            _ => names.push(name),
        }
    }
    format!("/{}", names.join("/"))
}

fn damaged() -> Error {
    Error::Io("its packed sources are damaged; install or build it again".into())
}
