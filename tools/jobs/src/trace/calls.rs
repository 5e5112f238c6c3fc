//! What each of Linux's system calls does to files, on x86-64.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use libc::{AT_FDCWD, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, O_CREAT, O_EXCL, O_TRUNC};

use super::{Access, Location, Use};

/// Every later call is traced, and leaves a gap, as it might name a file.
pub const LAST_KNOWN: u32 = 469;

/// Where a call has its path.
#[derive(Clone, Copy)]
enum Place {
    /// This argument, relative to the working folder.
    Plain(usize),
    /// This argument, relative to the folder whose descriptor is the argument before it.
    At(usize),
    /// The first argument is an open descriptor.
    Descriptor,
}

/// Whether a link at the end of the path is followed.
#[derive(Clone, Copy)]
enum Links {
    Followed,
    Kept,
    /// They are followed unless this argument has `AT_SYMLINK_NOFOLLOW`.
    ByFlags(usize),
}

#[derive(Clone, Copy)]
enum Effect {
    One(Use, Place, Links),
    /// The flags are the argument after the path.
    Open(Place),
    /// That argument points to the flags.
    OpenHow,
    Execute(Place),
    Rename(Place, Place),
    Link(Place, Place),
    Connect,
    /// It could reach files unseen.
    Opaque(&'static str),
}

use Effect::{Connect, Execute, Link, One, Opaque, Open, OpenHow, Rename};
use Links::{ByFlags, Followed, Kept};
use Place::{At, Descriptor, Plain};

const FCHMODAT2: i64 = 452;

/// The calls that are traced. The others take no path, or only read or set a file's dates, owner or
/// extended attributes.
const CALLS: &[(i64, Effect)] = &[
    (libc::SYS_open, Open(Plain(0))),
    (libc::SYS_openat, Open(At(1))),
    (libc::SYS_openat2, OpenHow),
    (libc::SYS_creat, One(Use::Replace, Plain(0), Followed)),
    (libc::SYS_stat, One(Use::Look, Plain(0), Followed)),
    (libc::SYS_lstat, One(Use::Look, Plain(0), Kept)),
    (libc::SYS_newfstatat, One(Use::Look, At(1), ByFlags(3))),
    (libc::SYS_statx, One(Use::Look, At(1), ByFlags(2))),
    (libc::SYS_access, One(Use::Look, Plain(0), Followed)),
    (libc::SYS_faccessat, One(Use::Look, At(1), Followed)),
    (libc::SYS_faccessat2, One(Use::Look, At(1), ByFlags(3))),
    (libc::SYS_readlink, One(Use::Look, Plain(0), Kept)),
    (libc::SYS_readlinkat, One(Use::Look, At(1), Kept)),
    (libc::SYS_chdir, One(Use::Look, Plain(0), Followed)),
    (libc::SYS_getdents, One(Use::List, Descriptor, Followed)),
    (libc::SYS_getdents64, One(Use::List, Descriptor, Followed)),
    (libc::SYS_execve, Execute(Plain(0))),
    (libc::SYS_execveat, Execute(At(1))),
    (libc::SYS_mkdir, One(Use::Change, Plain(0), Kept)),
    (libc::SYS_mkdirat, One(Use::Change, At(1), Kept)),
    (libc::SYS_mknod, One(Use::Change, Plain(0), Kept)),
    (libc::SYS_mknodat, One(Use::Change, At(1), Kept)),
    (libc::SYS_rmdir, One(Use::Remove, Plain(0), Kept)),
    (libc::SYS_unlink, One(Use::Remove, Plain(0), Kept)),
    (libc::SYS_unlinkat, One(Use::Remove, At(1), Kept)),
    (libc::SYS_symlink, One(Use::Change, Plain(1), Kept)),
    (libc::SYS_symlinkat, One(Use::Change, At(2), Kept)),
    (libc::SYS_truncate, One(Use::Change, Plain(0), Followed)),
    (libc::SYS_chmod, One(Use::Change, Plain(0), Followed)),
    (libc::SYS_fchmod, One(Use::Change, Descriptor, Followed)),
    (libc::SYS_fchmodat, One(Use::Change, At(1), Followed)),
    (FCHMODAT2, One(Use::Change, At(1), ByFlags(3))),
    (libc::SYS_rename, Rename(Plain(0), Plain(1))),
    (libc::SYS_renameat, Rename(At(1), At(3))),
    (libc::SYS_renameat2, Rename(At(1), At(3))),
    (libc::SYS_link, Link(Plain(0), Plain(1))),
    (libc::SYS_linkat, Link(At(1), At(3))),
    (libc::SYS_connect, Connect),
    (libc::SYS_io_setup, Opaque("io_setup")),
    (libc::SYS_pidfd_getfd, Opaque("pidfd_getfd")),
    (libc::SYS_io_uring_setup, Opaque("io_uring")),
    (libc::SYS_open_by_handle_at, Opaque("open_by_handle_at")),
    (libc::SYS_chroot, Opaque("chroot")),
    (libc::SYS_pivot_root, Opaque("pivot_root")),
    (libc::SYS_mount, Opaque("mount")),
    (libc::SYS_move_mount, Opaque("move_mount")),
    (libc::SYS_setns, Opaque("setns")),
];

/// The calls that move data through a descriptor or copy one, with the argument that holds it. They
/// are traced only for the numbers of inherited descriptors.
pub const DESCRIPTOR_CALLS: &[(i64, usize)] = &[
    (libc::SYS_read, 0),
    (libc::SYS_readv, 0),
    (libc::SYS_pread64, 0),
    (libc::SYS_preadv, 0),
    (libc::SYS_preadv2, 0),
    (libc::SYS_write, 0),
    (libc::SYS_writev, 0),
    (libc::SYS_pwrite64, 0),
    (libc::SYS_pwritev, 0),
    (libc::SYS_pwritev2, 0),
    (libc::SYS_mmap, 4),
    (libc::SYS_sendfile, 0),
    (libc::SYS_sendfile, 1),
    (libc::SYS_splice, 0),
    (libc::SYS_splice, 2),
    (libc::SYS_tee, 0),
    (libc::SYS_tee, 1),
    (libc::SYS_vmsplice, 0),
    (libc::SYS_copy_file_range, 0),
    (libc::SYS_copy_file_range, 2),
    (libc::SYS_accept, 0),
    (libc::SYS_accept4, 0),
    (libc::SYS_recvfrom, 0),
    (libc::SYS_recvmsg, 0),
    (libc::SYS_recvmmsg, 0),
    (libc::SYS_sendto, 0),
    (libc::SYS_sendmsg, 0),
    (libc::SYS_sendmmsg, 0),
    (libc::SYS_ftruncate, 0),
    (libc::SYS_fallocate, 0),
    (libc::SYS_dup, 0),
    (libc::SYS_dup2, 0),
    (libc::SYS_dup3, 0),
    (libc::SYS_fcntl, 0),
];

pub fn traced() -> impl ExactSizeIterator<Item = u32> {
    CALLS.iter().map(|&(number, _)| number as u32)
}

/// A call that a stopped thread is about to make.
pub struct Call {
    pub thread: libc::pid_t,
    pub number: i64,
    pub arguments: [u64; 6],
}

impl Call {
    /// What it does to files. An error means that this is not known.
    pub fn accesses(&self) -> io::Result<Vec<Access>> {
        let Some(&(_, effect)) = CALLS.iter().find(|(number, _)| *number == self.number) else {
            return self.descriptors();
        };
        match effect {
            One(how, place, links) => {
                let follows = match links {
                    Followed => true,
                    Kept => false,
                    ByFlags(at) => self.arguments[at] as i32 & AT_SYMLINK_NOFOLLOW == 0,
                };
                self.access(place, how, follows)
            }
            Open(place @ (Plain(at) | At(at))) => self.open(place, self.arguments[at + 1] as i32),
            Open(Descriptor) => Ok(Vec::new()),
            OpenHow => {
                let mut how = [0; 24];
                self.read(self.arguments[2], &mut how)?;
                if how[16] & libc::RESOLVE_IN_ROOT as u8 != 0 {
                    return Err(io::Error::other("it opened a file below a root of its own"));
                }
                self.open(At(1), i32::from_le_bytes([how[0], how[1], how[2], how[3]]))
            }
            Execute(place) => {
                let mut files = Vec::from_iter(self.location(place)?);
                files.extend(
                    files
                        .first()
                        .and_then(|program| interpreter(&program.path())),
                );
                Ok(files.into_iter().map(reading).collect())
            }
            Rename(from, to) => self.rename(from, to),
            Link(from, to) => {
                let follows = self.number == libc::SYS_linkat
                    && self.arguments[4] as i32 & AT_SYMLINK_FOLLOW != 0;
                // A write through the new name changes the old file too.
                let old = self.access(from, Use::Change, follows)?;
                Ok([old, self.access(to, Use::Change, false)?].concat())
            }
            Connect => Ok(vec![reading(self.socket()?)]),
            Opaque(name) => Err(io::Error::other(format!("it used {name}"))),
        }
    }

    fn descriptors(&self) -> io::Result<Vec<Access>> {
        let mut accesses = Vec::new();
        for &(number, place) in DESCRIPTOR_CALLS {
            if number == self.number {
                accesses.push(Access::Descriptor(self.arguments[place] as i32));
            }
        }
        if accesses.is_empty() {
            return Err(io::Error::other(format!(
                "it made the unknown system call {}",
                self.number
            )));
        }
        let is_used = match self.number {
            libc::SYS_fcntl => matches!(
                self.arguments[1] as i32,
                libc::F_DUPFD | libc::F_DUPFD_CLOEXEC
            ),
            libc::SYS_mmap => self.arguments[3] as i32 & libc::MAP_ANONYMOUS == 0,
            _ => true,
        };
        Ok(if is_used { accesses } else { Vec::new() })
    }

    fn open(&self, place: Place, flags: i32) -> io::Result<Vec<Access>> {
        let has = |bits: i32| flags & bits == bits;
        let how = if has(libc::O_TMPFILE) {
            Use::Look
        } else if has(O_CREAT | O_TRUNC) && !has(O_EXCL) {
            Use::Replace
        } else if flags & (libc::O_ACCMODE | O_CREAT | O_TRUNC) != libc::O_RDONLY {
            Use::Change
        } else {
            Use::Read
        };
        let follows = !has(libc::O_NOFOLLOW) && !has(O_CREAT | O_EXCL);
        self.access(place, how, follows)
    }

    fn rename(&self, from: Place, to: Place) -> io::Result<Vec<Access>> {
        let (Some(from), Some(to)) = (self.location(from)?, self.location(to)?) else {
            return Ok(Vec::new());
        };
        let flags = if self.number == libc::SYS_renameat2 {
            self.arguments[4] as u32
        } else {
            0
        };
        if flags & !libc::RENAME_NOREPLACE != 0 {
            return Err(io::Error::other("it exchanged two files"));
        }
        Ok(vec![Access::Rename {
            from,
            to,
            replaces: flags == 0,
        }])
    }

    /// The path of the socket to which it connects.
    fn socket(&self) -> io::Result<Location> {
        let mut address = [0; 111];
        let length = (self.arguments[2] as usize).min(110);
        self.read(self.arguments[1], &mut address[..length])?;
        if address[0] != libc::AF_UNIX as u8 || address[2] != b'/' {
            return Err(io::Error::other("it made a network connection"));
        }
        let path = address[2..].split(|&byte| byte == 0).next();
        Ok(absolute(path.unwrap_or_default()))
    }

    fn access(&self, place: Place, how: Use, follows: bool) -> io::Result<Vec<Access>> {
        Ok(match self.location(place)? {
            Some(location) => vec![Access::Path {
                location,
                how,
                follows,
            }],
            None => Vec::new(),
        })
    }

    /// Nothing for a descriptor that is no file's, and for an empty path, which stands for a file
    /// that is already open.
    fn location(&self, place: Place) -> io::Result<Option<Location>> {
        let (descriptor, name) = match place {
            Descriptor => (self.arguments[0] as i32, PathBuf::new()),
            Plain(at) | At(at) if self.arguments[at] == 0 => return Ok(None),
            Plain(at) => (AT_FDCWD, self.text(self.arguments[at])?),
            At(at) => (
                self.arguments[at - 1] as i32,
                self.text(self.arguments[at])?,
            ),
        };
        if name.is_absolute() {
            return Ok(Some(Location {
                folder: PathBuf::new(),
                name,
            }));
        }
        if name == Path::new("") && !matches!(place, Descriptor) {
            return Ok(None);
        }
        let folder = match descriptor {
            AT_FDCWD => fs::read_link(format!("/proc/{}/cwd", self.thread))?,
            _ => match fs::read_link(format!("/proc/{}/fd/{descriptor}", self.thread)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                other => other?,
            },
        };
        Ok(folder.is_absolute().then_some(Location { folder, name }))
    }

    fn text(&self, mut address: u64) -> io::Result<PathBuf> {
        let mut text = Vec::new();
        while text.len() <= libc::PATH_MAX as usize {
            // The page after this one may not be mapped.
            let mut piece = vec![0; 512 - (address % 512) as usize];
            self.read(address, &mut piece)?;
            let end = piece.iter().position(|&byte| byte == 0);
            text.extend(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                break;
            }
            address += piece.len() as u64;
        }
        Ok(OsString::from_vec(text).into())
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        let ours = libc::iovec {
            iov_base: buffer.as_mut_ptr().cast(),
            iov_len: buffer.len(),
        };
        let theirs = libc::iovec {
            iov_base: address as _,
            iov_len: buffer.len(),
        };
        // SAFETY: the kernel writes at most the buffer's length, and checks the other address.
        match unsafe { libc::process_vm_readv(self.thread, &ours, 1, &theirs, 1, 0) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}

fn absolute(path: &[u8]) -> Location {
    Location {
        folder: PathBuf::new(),
        name: OsStr::from_bytes(path).into(),
    }
}

fn reading(location: Location) -> Access {
    Access::Path {
        location,
        how: Use::Read,
        follows: true,
    }
}

/// The program on a script's `#!` line, which the kernel opens itself.
fn interpreter(script: &Path) -> Option<Location> {
    // Opening a pipe would wait for its writer.
    if !script.is_file() {
        return None;
    }
    let mut start = Vec::new();
    File::open(script)
        .ok()?
        .take(256)
        .read_to_end(&mut start)
        .ok()?;
    let line = start.strip_prefix(b"#!")?.trim_ascii_start();
    let word = line.split(u8::is_ascii_whitespace).next()?;
    word.starts_with(b"/").then(|| absolute(word))
}
