//! A jobserver of a test's own, whose tokens can be counted, added and taken.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::OpenOptionsExt;

use crate::project::Project;

/// The server's end of the fifo `../fifo`.
pub struct Fifo(File);

impl Fifo {
    /// An empty one, of which no command knows yet.
    pub fn new(project: &Project) -> Fifo {
        project.sh("mkfifo ../fifo").ok();
        let mut options = File::options();
        options.read(true).write(true);
        options.custom_flags(libc::O_NONBLOCK);
        Fifo(options.open(project.path("../fifo")).unwrap())
    }

    /// One with these tokens, which the project's commands get as if from `make LIMIT`.
    pub fn serve(project: &mut Project, limit: &str, tokens: &str) -> Fifo {
        let fifo = Fifo::new(project);
        fifo.give(tokens);
        let path = project.path("../fifo");
        let flags = format!("{limit} --jobserver-auth=fifo:{}", path.display());
        project.env.insert("MAKEFLAGS", flags);
        fifo
    }

    /// Adds a token for each character.
    pub fn give(&self, tokens: &str) {
        (&self.0).write_all(tokens.as_bytes()).unwrap();
    }

    /// Takes the tokens that are free, sorted.
    pub fn take(&self) -> String {
        let mut tokens = Vec::new();
        let error = (&self.0).read_to_end(&mut tokens).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::WouldBlock);
        tokens.sort();
        String::from_utf8(tokens).unwrap()
    }

    /// The tokens that are free, which stay so.
    pub fn free(&self) -> String {
        let tokens = self.take();
        self.give(&tokens);
        tokens
    }
}
