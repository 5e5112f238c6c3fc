//! The token pipe of a GNU make jobserver, as client and as server.

use std::fs::{File, OpenOptions};
use std::io::{self, IoSliceMut, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use rustix::io::{Errno, FdFlags, ReadWriteFlags};

use crate::makeflags::Auth;

/// Names the fifo for hipkiln's own descendants, which find it even if their pipes were closed.
pub(crate) const FIFO_VARIABLE: &str = "HIPKILN_JOBSERVER";

/// Ends a `CARGO_MAKEFLAGS` that hipkiln has set, rather than cargo. To make it is a definition.
pub(crate) const FOR_CARGO: &str = " -- HIPKILN_FOR_CARGO=1";

/// How a jobserver is offered to a child.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// Inherited descriptors, followed by a fifo in a place that make skips and Ninja reads.
    #[default]
    Both,
    /// Inherited descriptors: for any make, and cargo.
    Pipe,
    /// A path: for make 4.4, Ninja 1.13 and cargo. It ends make 4.3.
    Fifo,
}

pub(crate) struct Jobserver {
    read: File,
    write: File,
    /// Whether `read` is ours alone and non-blocking, rather than shared with the server.
    private: bool,
    path: PathBuf,
}

static TOKENS_HELD: AtomicUsize = AtomicUsize::new(0);

/// How many tokens this process holds, besides its implicit one.
pub(crate) fn tokens_held() -> usize {
    TOKENS_HELD.load(Ordering::SeqCst)
}

/// The right to run one more job. It goes back when dropped.
pub(crate) struct Token<'a> {
    server: &'a Jobserver,
    byte: u8,
}

impl Drop for Token<'_> {
    fn drop(&mut self) {
        TOKENS_HELD.fetch_sub(1, Ordering::SeqCst);
        // The pipe held this byte before, so it has room; if the server has gone, nobody needs it.
        let _ = (&self.server.write).write_all(&[self.byte]);
    }
}

impl Jobserver {
    /// A new jobserver for `jobs` jobs, the implicit one included.
    pub fn create(jobs: usize) -> io::Result<Jobserver> {
        let (read, write) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
        let server = Jobserver::from_pipe(read, write);
        (&server.write).write_all(&vec![b'+'; jobs - 1])?;
        Ok(server)
    }

    /// Joins an advertised jobserver, unless its descriptors are closed or are now other files.
    pub fn join(auth: &Auth) -> Option<Jobserver> {
        match *auth {
            Auth::Fifo(ref path) => {
                path.metadata()
                    .ok()
                    .filter(|file| file.file_type().is_fifo())?;
                let read = open(path).ok()?;
                let write = read.try_clone().ok()?;
                Some(Jobserver {
                    read,
                    write,
                    private: true,
                    path: path.clone(),
                })
            }
            Auth::Pipe(read, write) => {
                // Both are checked before either is copied, as a copy could take the other's
                // number.
                let read = inherited(read, OFlags::WRONLY)?;
                let write = inherited(write, OFlags::RDONLY)?;
                let [read, write] = [read, write].map(|fd| fd.try_clone_to_owned().map(File::from));
                let read = read.ok()?;
                let write = write.ok()?;
                let a = read.metadata().ok()?;
                let b = write.metadata().ok()?;
                (a.file_type().is_fifo() && (a.dev(), a.ino()) == (b.dev(), b.ino()))
                    .then(|| Jobserver::from_pipe(read.into(), write.into()))
            }
            Auth::Unreadable => None,
        }
    }

    fn from_pipe(read: OwnedFd, write: OwnedFd) -> Jobserver {
        // Opening it anew gives a non-blocking mode that does not reach the other clients.
        let reopened = open(Path::new(&format!("/proc/self/fd/{}", read.as_raw_fd()))).ok();
        let private = reopened.is_some();
        let read = reopened.unwrap_or(read.into());
        let path = format!("/proc/{}/fd/{}", std::process::id(), read.as_raw_fd()).into();
        Jobserver {
            read,
            write: write.into(),
            private,
            path,
        }
    }

    /// What to `poll` for the next token.
    pub fn readable(&self) -> BorrowedFd<'_> {
        self.read.as_fd()
    }

    pub fn try_acquire(&self) -> io::Result<Option<Token<'_>>> {
        let mut byte = [0];
        let result = if self.private {
            rustix::io::read(&self.read, &mut byte)
        } else {
            self.read_shared(&mut byte)
        };
        match result {
            Ok(1) => {
                TOKENS_HELD.fetch_add(1, Ordering::SeqCst);
                Ok(Some(Token {
                    server: self,
                    byte: byte[0],
                }))
            }
            Ok(_) => Err(io::Error::other("the jobserver's pipe was closed")),
            Err(Errno::AGAIN | Errno::INTR) => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Reads without blocking from a pipe whose mode is not ours to change.
    fn read_shared(&self, byte: &mut [u8]) -> rustix::io::Result<usize> {
        let buffers = &mut [IoSliceMut::new(byte)];
        match rustix::io::preadv2(&self.read, buffers, u64::MAX, ReadWriteFlags::NOWAIT) {
            // Before Linux 6.4. Losing the race after the poll means waiting for the next token.
            Err(Errno::OPNOTSUPP | Errno::NOSYS) => {
                let now = Timespec::default();
                match poll(&mut [PollFd::new(&self.read, PollFlags::IN)], Some(&now))? {
                    0 => Err(Errno::AGAIN),
                    _ => rustix::io::read(&self.read, byte),
                }
            }
            result => result,
        }
    }

    /// Lets `command` draw on these tokens.
    pub fn offer(&self, command: &mut Command, form: Form, jobs: usize) -> io::Result<()> {
        let fifo = format!("--jobserver-auth=fifo:{}", self.path.display()).replace(' ', "\\ ");
        let mut flags = format!(" -j{jobs} ");
        command.env_remove("CARGO_MAKEFLAGS").env_remove("MFLAGS");
        if form == Form::Fifo {
            flags += &fifo;
        } else {
            // Clients expect a blocking pipe, and make changes its mode: theirs is a separate one.
            let separate = OpenOptions::new().read(true).write(true).open(&self.path);
            let ends = match separate {
                Ok(file) => [file.try_clone()?, file],
                Err(_) => [self.read.try_clone()?, self.write.try_clone()?],
            };
            flags += &format!(
                "--jobserver-auth={},{}",
                ends[0].as_raw_fd(),
                ends[1].as_raw_fd()
            );
            let inherit = move || {
                Ok(ends
                    .iter()
                    .try_for_each(|end| rustix::io::fcntl_setfd(end, FdFlags::empty()))?)
            };
            // SAFETY: the closure only calls fcntl, which is safe between fork and exec.
            unsafe { command.pre_exec(inherit) };
            if form == Form::Both {
                // Cargo would take the fifo, as the last that is named, and give only that to the
                // make of a build script. It reads this variable first.
                if make_lacks_fifos() {
                    command.env("CARGO_MAKEFLAGS", format!("{flags}{FOR_CARGO}"));
                }
                flags += &format!(" -- {fifo}");
            }
        }
        command
            .env("MAKEFLAGS", flags)
            .env(FIFO_VARIABLE, &self.path);
        Ok(())
    }
}

/// Whether the `make` on `PATH` is older than 4.4, and so stops when it is offered a fifo.
fn make_lacks_fifos() -> bool {
    static LACKS: OnceLock<bool> = OnceLock::new();
    *LACKS.get_or_init(|| {
        let mut make = Command::new("make");
        make.arg("--version")
            .env_remove("MAKEFLAGS")
            .env_remove("MFLAGS");
        let Ok(output) = make.output() else {
            return false;
        };
        let text = String::from_utf8_lossy(&output.stdout);
        let Some(version) = text.strip_prefix("GNU Make ") else {
            return false;
        };
        let numbers = version
            .split(['.', '\n'])
            .map_while(|number| number.parse::<u32>().ok());
        numbers.lt([4, 4])
    })
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .read(true)
        .write(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
}

/// The descriptor with this number, if it was inherited and is not in the `wrong` mode.
///
/// A descriptor that survived `exec` cannot have had `FD_CLOEXEC`, whereas Rust sets that flag on
/// all that it opens. One that has it belongs to other code in this process, which has reused a
/// number from a stale `MAKEFLAGS`, and reading from it would steal that code's data.
fn inherited(fd: i32, wrong: OFlags) -> Option<BorrowedFd<'static>> {
    // SAFETY: both commands only inspect the number, and fail if nothing is open under it.
    let (mode, flags) = unsafe {
        (
            libc::fcntl(fd, libc::F_GETFL),
            libc::fcntl(fd, libc::F_GETFD),
        )
    };
    let survived_exec = flags >= 0 && flags & libc::FD_CLOEXEC == 0;
    let usable = fd > 2 && survived_exec && (mode & libc::O_ACCMODE) as u32 != wrong.bits();
    // SAFETY: it is open, and the caller copies it at once.
    usable.then(|| unsafe { BorrowedFd::borrow_raw(fd) })
}
