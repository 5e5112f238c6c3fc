//! Keeps what a compiler prints into a pipe in memory, for as long as the compiler holds a slot.
//!
//! The pipe's reader may be waiting for another compile, which in turn waits for that slot.

use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::process::Command;

use rustix::fs::{MemfdFlags, memfd_create};

/// Each pipe, with the file that the compiler has in its place.
pub(super) struct HeldOutput(Vec<(File, File)>);

impl HeldOutput {
    pub fn new(compiler: &mut Command) -> io::Result<HeldOutput> {
        let mut held = HeldOutput(Vec::new());
        if let Some(memory) = held.stand_in_for(io::stdout())? {
            compiler.stdout(memory);
        }
        if let Some(memory) = held.stand_in_for(io::stderr())? {
            compiler.stderr(memory);
        }
        Ok(held)
    }

    fn stand_in_for(&mut self, stream: impl AsFd) -> io::Result<Option<File>> {
        let pipe = File::from(stream.as_fd().try_clone_to_owned()?);
        let metadata = pipe.metadata()?;
        if !metadata.file_type().is_fifo() && !metadata.file_type().is_socket() {
            return Ok(None);
        }
        // After `2>&1` the two streams must keep their order.
        for (other, memory) in &self.0 {
            if other.metadata()?.ino() == metadata.ino() {
                return memory.try_clone().map(Some);
            }
        }
        let memory = File::from(memfd_create("output", MemfdFlags::CLOEXEC)?);
        self.0.push((pipe, memory.try_clone()?));
        Ok(Some(memory))
    }

    pub fn release(self) {
        for (mut pipe, mut memory) in self.0 {
            if memory.rewind().is_ok() {
                // This fails only if the reader has gone.
                let _ = io::copy(&mut memory, &mut pipe);
            }
        }
    }
}
