//! Starts a command as `posix_spawn` does, but with a step of ours before its program is loaded.
//!
//! For such a step the standard library forks, which copies this process's page tables. In a build
//! of 100,000 jobs that costs several times as much as all of hipkiln's other work on a job.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::{env, io, mem, ptr};

use libc::{c_char, c_int, c_void};

/// Besides this, the child's stack has room for a copy of the arguments, which a script needs.
const STACK_BYTES: usize = 64 << 10;

/// The step before the program is loaded. It shares this process's memory, so it may only make
/// system calls.
pub(super) type Prepare = dyn Fn() -> io::Result<()> + Send + Sync;

struct Child<'a> {
    arguments: Vec<*const c_char>,
    variables: Vec<*const c_char>,
    folder: Option<CString>,
    streams: [BorrowedFd<'a>; 3],
    prepare: &'a Prepare,
    /// Why the program has not started.
    error: Option<c_int>,
}

/// Gives the child's id. Only the command's program, arguments, variables and folder count.
pub(super) fn spawn(
    command: &Command,
    streams: [BorrowedFd; 3],
    prepare: &Prepare,
) -> io::Result<i32> {
    let mut arguments = vec![CString::new(command.get_program().as_bytes())?];
    for argument in command.get_args() {
        arguments.push(CString::new(argument.as_bytes())?);
    }
    let variables = variables(command)?;
    let folder = command
        .get_current_dir()
        .map(|folder| CString::new(folder.as_os_str().as_bytes()));
    let mut child = Child {
        arguments: pointers(&arguments),
        variables: pointers(&variables),
        folder: folder.transpose()?,
        streams,
        prepare,
        error: None,
    };
    let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / 16 + arguments.len());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;

    // SAFETY: this thread sleeps until the child has loaded its program or ended, so the stack and
    // `child` outlive its use of them. No handler of ours runs in it, as all signals are blocked.
    let (id, failure) = unsafe {
        let mut all = mem::zeroed();
        let mut before = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        let id = libc::clone(enter, top.cast(), flags, (&raw mut child).cast());
        let failure = io::Error::last_os_error();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        (id, failure)
    };
    if id < 0 {
        return Err(failure);
    }
    if let Some(error) = child.error {
        // SAFETY: the call touches no memory.
        unsafe { libc::waitpid(id, ptr::null_mut(), 0) };
        return Err(io::Error::from_raw_os_error(error));
    }
    Ok(id)
}

fn variables(command: &Command) -> io::Result<Vec<CString>> {
    let mut all: BTreeMap<OsString, OsString> = env::vars_os().collect();
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => all.insert(name.into(), value.into()),
            None => all.remove(name),
        };
    }
    let mut settings = Vec::new();
    for (name, value) in all {
        settings.push(CString::new(
            [name.as_bytes(), b"=", value.as_bytes()].concat(),
        )?);
    }
    Ok(settings)
}

fn pointers(texts: &[CString]) -> Vec<*const c_char> {
    let mut pointers: Vec<_> = texts.iter().map(|text| text.as_ptr()).collect();
    pointers.push(ptr::null());
    pointers
}

extern "C" fn enter(child: *mut c_void) -> c_int {
    // SAFETY: `spawn` has passed its `Child`, which it does not touch meanwhile.
    let child = unsafe { &mut *child.cast::<Child>() };
    child.error = Some(child.load_program().raw_os_error().unwrap_or(libc::EIO));
    127
}

impl Child<'_> {
    /// Returns only if it fails.
    fn load_program(&self) -> io::Error {
        for (number, stream) in (0..).zip(self.streams) {
            // SAFETY: the child has its own table of descriptors.
            if unsafe { libc::dup2(stream.as_raw_fd(), number) } < 0 {
                return io::Error::last_os_error();
            }
        }
        if let Some(folder) = &self.folder {
            // SAFETY: the name is live, and the child has its own working folder.
            if unsafe { libc::chdir(folder.as_ptr()) } < 0 {
                return io::Error::last_os_error();
            }
        }
        if let Err(error) = (self.prepare)() {
            return error;
        }
        accept_signals();
        // SAFETY: both lists end with a null pointer, and their texts are live.
        unsafe {
            libc::execvpe(
                self.arguments[0],
                self.arguments.as_ptr(),
                self.variables.as_ptr(),
            )
        };
        io::Error::last_os_error()
    }
}

/// Drops this process's handlers, and Rust's ignoring of `SIGPIPE`, and then unblocks every signal.
fn accept_signals() {
    // SAFETY: the child has its own table of handlers, and the calls write only to its stack.
    unsafe {
        for signal in 1..=libc::SIGRTMAX() {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            let is_handled = ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction);
            if is_handled || signal == libc::SIGPIPE {
                libc::signal(signal, libc::SIG_DFL);
            }
        }
        let mut none = mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, ptr::null_mut());
    }
}
