//! Exactly what is at a path, for a program that may tell a link from its target, or look at modes.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::digest::Digest;

/// What is at a path, with a link at its end not followed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Node {
    /// Nothing, or nothing that can be reached.
    Absent,
    /// A folder, whatever it holds.
    Folder,
    /// A link, with its target.
    Link(PathBuf),
    /// A plain file.
    File {
        /// `None` if it may not be read.
        content: Option<Digest>,
        /// Its permissions.
        mode: u32,
    },
}

impl Node {
    /// It is an error if there is a device, a pipe or a socket, whose content nobody knows.
    pub fn at(path: &Path) -> io::Result<Node> {
        let Ok(found) = fs::symlink_metadata(path) else {
            return Ok(Node::Absent);
        };
        if found.is_dir() {
            return Ok(Node::Folder);
        }
        if found.is_symlink() {
            return Ok(Node::Link(fs::read_link(path)?));
        }
        if !found.is_file() {
            let path = path.display();
            return Err(io::Error::other(format!(
                "it used {path}, which is no plain file"
            )));
        }
        Ok(Node::File {
            content: Digest::of_file(path).ok(),
            mode: found.mode() & 0o777,
        })
    }

    /// Whether this is what is at the path now.
    pub fn is_at(&self, path: &Path) -> bool {
        Node::at(path).is_ok_and(|now| now == *self)
    }
}
