//! The processes above this one.
//!
//! It reads a few files of `/proc` whole. A crate for that would be far larger than this module.

use std::fs;
use std::os::unix::process::parent_id;
use std::path::PathBuf;

#[derive(Clone, Copy)]
pub(crate) struct Ancestor {
    id: u32,
}

impl Ancestor {
    pub fn parent() -> Ancestor {
        Ancestor { id: parent_id() }
    }

    /// The nearest comes first.
    pub fn all() -> impl Iterator<Item = Ancestor> {
        std::iter::successors(Some(Ancestor::parent()), Ancestor::own_parent)
    }

    fn own_parent(&self) -> Option<Ancestor> {
        let status = fs::read_to_string(self.file("status")).ok()?;
        let text = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        let id = text.trim().parse().ok()?;
        Some(Ancestor { id })
    }

    pub fn program(self) -> Option<PathBuf> {
        fs::read_link(self.file("exe")).ok()
    }

    /// What it has open on this descriptor.
    pub fn open_file(self, descriptor: i32) -> Option<PathBuf> {
        fs::read_link(self.file(&format!("fd/{descriptor}"))).ok()
    }

    /// The words of its line, from the program's name on.
    pub fn arguments(self) -> Option<Vec<Vec<u8>>> {
        self.list("cmdline")
    }

    /// The variables that it was started with, as `NAME=value`.
    pub fn variables(self) -> Option<Vec<Vec<u8>>> {
        self.list("environ")
    }

    fn list(self, name: &str) -> Option<Vec<Vec<u8>>> {
        let bytes = fs::read(self.file(name)).ok()?;
        Some(bytes.split(|&byte| byte == 0).map(Vec::from).collect())
    }

    fn file(self, name: &str) -> String {
        format!("/proc/{}/{name}", self.id)
    }
}
