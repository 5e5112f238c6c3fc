//! What each of Linux's system calls does to files, on x86-64.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use libc::{AT_FDCWD, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, O_CREAT, O_EXCL, O_TRUNC};

use super::descriptors::Descriptors;
use super::footprint::{Access, Footprint, Use};

/// Every later call is traced, and keeps the run out of the cache, as it might name a file.
pub const LAST_KNOWN: u32 = 469;

/// Where a call has its path.
#[derive(Clone, Copy)]
enum Place {
    /// This argument, relative to the working folder.
    Plain(usize),
    /// This argument, relative to the folder whose descriptor is the argument before it.
    At(usize),
    /// The first argument is an open descriptor.
    Open,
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
use Place::{At, Plain};

const FCHMODAT2: i64 = 452;

/// The calls that are traced. The others take no path, or only read or set a file's dates, owner or
/// extended attributes.
const CALLS: &[(i64, Effect)] = &[
    (libc::SYS_open, Open(Plain(0))),
    (libc::SYS_openat, Open(At(1))),
    (libc::SYS_openat2, OpenHow),
    (libc::SYS_creat, One(Use::Replace, Plain(0), Followed)),
    (libc::SYS_stat, One(Use::Read, Plain(0), Followed)),
    (libc::SYS_lstat, One(Use::Read, Plain(0), Kept)),
    (libc::SYS_newfstatat, One(Use::Read, At(1), ByFlags(3))),
    (libc::SYS_statx, One(Use::Read, At(1), ByFlags(2))),
    (libc::SYS_access, One(Use::Read, Plain(0), Followed)),
    (libc::SYS_faccessat, One(Use::Read, At(1), Followed)),
    (libc::SYS_faccessat2, One(Use::Read, At(1), ByFlags(3))),
    (libc::SYS_readlink, One(Use::Read, Plain(0), Kept)),
    (libc::SYS_readlinkat, One(Use::Read, At(1), Kept)),
    (libc::SYS_chdir, One(Use::Read, Plain(0), Followed)),
    (libc::SYS_getdents, One(Use::List, Place::Open, Followed)),
    (libc::SYS_getdents64, One(Use::List, Place::Open, Followed)),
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
    (libc::SYS_fchmod, One(Use::Change, Place::Open, Followed)),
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
    /// An error means that the run's footprint is not known.
    pub fn note(&self, footprint: &mut Footprint) -> io::Result<()> {
        if DESCRIPTOR_CALLS
            .iter()
            .any(|(number, _)| *number == self.number)
        {
            return self.check_descriptors(&footprint.descriptors);
        }
        footprint.thread = self.thread;
        let Some(&(_, effect)) = CALLS.iter().find(|(number, _)| *number == self.number) else {
            return Err(io::Error::other(format!(
                "it made the unknown system call {}",
                self.number
            )));
        };
        match effect {
            One(how, place, links) => {
                let follows = match links {
                    Followed => true,
                    Kept => false,
                    ByFlags(at) => self.arguments[at] as i32 & AT_SYMLINK_NOFOLLOW == 0,
                };
                self.touch(footprint, place, how, follows)
            }
            Open(place @ (Plain(at) | At(at))) => {
                self.open(footprint, place, self.arguments[at + 1] as i32)
            }
            Open(Place::Open) => Ok(()),
            OpenHow => {
                let mut how = [0; 24];
                self.read(self.arguments[2], &mut how)?;
                if how[16] & libc::RESOLVE_IN_ROOT as u8 != 0 {
                    return Err(io::Error::other("it opened a file below a root of its own"));
                }
                self.open(
                    footprint,
                    At(1),
                    i32::from_le_bytes([how[0], how[1], how[2], how[3]]),
                )
            }
            Execute(place) => self
                .path(place)?
                .map_or(Ok(()), |path| footprint.execute(&path)),
            Rename(from, to) => {
                let (Some(from), Some(to)) = (self.path(from)?, self.path(to)?) else {
                    return Ok(());
                };
                let flags = if self.number == libc::SYS_renameat2 {
                    self.arguments[4]
                } else {
                    0
                };
                if flags as u32 & !libc::RENAME_NOREPLACE != 0 {
                    return Err(io::Error::other("it exchanged two files"));
                }
                footprint.rename(&from, &to, flags == 0)
            }
            Link(from, to) => {
                let follows = self.number == libc::SYS_linkat
                    && self.arguments[4] as i32 & AT_SYMLINK_FOLLOW != 0;
                // A write through the new name changes the old file too.
                self.touch(footprint, from, Use::Change, follows)?;
                self.touch(footprint, to, Use::Change, false)
            }
            Connect => {
                let mut address = [0; 111];
                let length = (self.arguments[2] as usize).min(110);
                self.read(self.arguments[1], &mut address[..length])?;
                if address[0] != libc::AF_UNIX as u8 || address[2] != b'/' {
                    return Err(io::Error::other("it made a network connection"));
                }
                let path = address[2..]
                    .iter()
                    .copied()
                    .take_while(|&byte| byte != 0)
                    .collect();
                let path = PathBuf::from(OsString::from_vec(path));
                footprint
                    .touch(
                        &path,
                        Access {
                            how: Use::Read,
                            follows: true,
                        },
                    )
                    .map(drop)
            }
            Opaque(name) => Err(io::Error::other(format!("it used {name}"))),
        }
    }

    fn check_descriptors(&self, descriptors: &Descriptors) -> io::Result<()> {
        let is_used = match self.number {
            libc::SYS_fcntl => {
                matches!(
                    self.arguments[1] as i32,
                    libc::F_DUPFD | libc::F_DUPFD_CLOEXEC
                )
            }
            libc::SYS_mmap => self.arguments[3] as i32 & libc::MAP_ANONYMOUS == 0,
            _ => true,
        };
        for &(number, place) in DESCRIPTOR_CALLS {
            if is_used && number == self.number {
                descriptors.check_use(self.thread, self.arguments[place] as i32)?;
            }
        }
        Ok(())
    }

    fn open(&self, footprint: &mut Footprint, place: Place, flags: i32) -> io::Result<()> {
        let has = |bits: i32| flags & bits == bits;
        let how = if has(libc::O_TMPFILE) {
            Use::Read
        } else if has(O_CREAT | O_TRUNC) && !has(O_EXCL) {
            Use::Replace
        } else if flags & (libc::O_ACCMODE | O_CREAT | O_TRUNC) != libc::O_RDONLY {
            Use::Change
        } else {
            Use::Read
        };
        self.touch(
            footprint,
            place,
            how,
            !has(libc::O_NOFOLLOW) && !has(O_CREAT | O_EXCL),
        )
    }

    fn touch(&self, all: &mut Footprint, place: Place, how: Use, follows: bool) -> io::Result<()> {
        match self.path(place)? {
            Some(path) => all.touch(&path, Access { how, follows }).map(drop),
            None => Ok(()),
        }
    }

    /// Nothing for a descriptor that is no file's, and for an empty path, which stands for a file
    /// that is already open.
    fn path(&self, place: Place) -> io::Result<Option<PathBuf>> {
        let (descriptor, name) = match place {
            Place::Open => (self.arguments[0] as i32, PathBuf::from("")),
            Plain(at) | At(at) if self.arguments[at] == 0 => return Ok(None),
            Plain(at) => (AT_FDCWD, self.text(self.arguments[at])?),
            At(at) => (
                self.arguments[at - 1] as i32,
                self.text(self.arguments[at])?,
            ),
        };
        if name.is_absolute() {
            return Ok(Some(name));
        }
        if name == Path::new("") && !matches!(place, Place::Open) {
            return Ok(None);
        }
        let folder = match descriptor {
            AT_FDCWD => fs::read_link(format!("/proc/{}/cwd", self.thread))?,
            _ => match fs::read_link(format!("/proc/{}/fd/{descriptor}", self.thread)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                other => other?,
            },
        };
        Ok(folder.is_absolute().then(|| folder.join(name)))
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
