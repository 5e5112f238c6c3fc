//! Starts a command under ptrace, and follows it from a thread that has no children of its own.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use libc::{c_int, pid_t};
use rustix::process::Pid;

use super::calls::Call;
use super::spawn::spawn;
use super::{Access, Location, Observer, Scope, Traced, Use, filter};
use crate::reap::reap;

/// How long a process that the command leaves behind is waited for.
const GRACE: Duration = Duration::from_secs(5);

const OPTIONS: c_int = libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_EXITKILL;

/// With `streams`, only the command's program, arguments, variables and folder count.
pub(crate) fn run(
    command: &mut Command,
    streams: Option<[BorrowedFd; 3]>,
    observer: &mut dyn Observer,
    started: impl FnOnce(i32),
    ended: impl FnOnce() + Send,
) -> io::Result<Traced> {
    let (ours, theirs) = UnixStream::pair()?;
    let theirs = Arc::new(theirs);
    let prepare = wait_for_tracer(theirs.clone(), observer);
    let (spawned, has_spawned) = mpsc::channel();
    let tracer = Tracer {
        observer,
        gap: None,
        has_calls: false,
        loading: HashMap::new(),
    };
    thread::scope(|scope| {
        let follow = move || tracer.follow(ours, has_spawned, ended);
        let tracer = thread::Builder::new().spawn_scoped(scope, follow)?;
        let child = match streams {
            Some(streams) => spawn(command, streams, &prepare),
            None => {
                // SAFETY: the closure only makes system calls, which is safe between fork and exec.
                unsafe { command.pre_exec(prepare) };
                command.spawn().map(|child| child.id() as i32)
            }
        };
        // If there is no child, the tracer must not go on waiting to hear from it.
        let _ = theirs.shutdown(Shutdown::Both);
        if let Ok(id) = child {
            started(id);
        }
        let _ = spawned.send(child.is_ok());
        let traced = tracer.join().expect("the tracer does not panic");
        child.and(traced)
    })
}

/// Has the child send its id, and install the filter if it then hears that it has a tracer. Without
/// one, the filter would make its calls fail.
fn wait_for_tracer(
    socket: Arc<UnixStream>,
    observer: &dyn Observer,
) -> impl Fn() -> io::Result<()> + use<> {
    let program = filter::program(&observer.watched_descriptors());
    move || {
        (&*socket).write_all(&std::process::id().to_ne_bytes())?;
        let mut is_traced = [0];
        (&*socket).read_exact(&mut is_traced)?;
        if is_traced == [1] {
            filter::install(&program);
        }
        Ok(())
    }
}

struct Tracer<'a> {
    observer: &'a mut dyn Observer,
    /// The first reason why the observer has not heard of everything.
    gap: Option<io::Error>,
    has_calls: bool,
    /// The processes that their dynamic loader is still starting, and the addresses of its code.
    loading: HashMap<pid_t, Range<u64>>,
}

/// What has become of a traced thread.
enum Change {
    /// With ptrace's event in the second byte, and the signal in the first.
    Stopped(pid_t, c_int),
    Ended(pid_t),
}

impl Tracer<'_> {
    fn follow(
        mut self,
        mut socket: UnixStream,
        has_spawned: Receiver<bool>,
        ended: impl FnOnce(),
    ) -> io::Result<Traced> {
        let mut id = [0; 4];
        socket.read_exact(&mut id)?;
        let root = pid_t::from_ne_bytes(id);
        if let Err(error) = request(libc::PTRACE_SEIZE, root, OPTIONS as usize) {
            self.fail(format!("this machine does not allow ptrace: {error}"));
        }
        let is_traced = self.gap.is_none();
        // If the child has been killed, that shows below.
        let _ = socket.write_all(&[is_traced.into()]);
        if is_traced {
            self.follow_until_end_of(root);
        }
        // `spawn` itself reaps a child that could not start its program.
        if has_spawned.recv() != Ok(true) {
            return Err(io::ErrorKind::NotFound.into());
        }
        next_change(libc::P_PID, root, 0)?;
        ended();
        let (status, usage) = reap(Pid::from_raw(root).expect("it is a child's id"))?;
        self.follow_stragglers();
        if !self.has_calls {
            self.fail("this machine does not allow a seccomp filter");
        }
        Ok(Traced {
            status,
            gap: self.gap,
            usage,
        })
    }

    fn fail(&mut self, why: impl Into<String>) {
        self.gap.get_or_insert(io::Error::other(why.into()));
    }

    fn follow_until_end_of(&mut self, root: pid_t) {
        while let Ok(Some(change)) = next_change(libc::P_ALL, 0, libc::__WNOTHREAD) {
            match change {
                Change::Ended(thread) if thread == root => return,
                other => self.handle(other),
            }
        }
    }

    /// The kernel kills those that are left when this thread ends.
    fn follow_stragglers(&mut self) {
        let deadline = Instant::now() + GRACE;
        while let Ok(change) = next_change(libc::P_ALL, 0, libc::__WNOTHREAD | libc::WNOHANG) {
            if Instant::now() > deadline {
                return self.fail("it left a process running, which had to be ended");
            }
            match change {
                Some(change) => self.handle(change),
                None => thread::sleep(Duration::from_millis(1)),
            }
        }
    }

    fn handle(&mut self, change: Change) {
        match change {
            Change::Stopped(thread, status) => self.resume(thread, status),
            // SAFETY: the call touches no memory. It hands the thread on to its parent.
            Change::Ended(thread) => unsafe {
                libc::waitpid(thread, std::ptr::null_mut(), libc::__WALL);
            },
        }
    }

    fn resume(&mut self, thread: pid_t, status: c_int) {
        let signal = status & 0xff;
        let mut next = libc::PTRACE_CONT;
        let mut passed_on = 0;
        let mut noted = Ok(());
        match status >> 8 {
            0 => passed_on = signal,
            // It stays stopped, as by Ctrl-Z, until it is continued.
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => next = libc::PTRACE_LISTEN,
            libc::PTRACE_EVENT_SECCOMP if self.gap.is_none() => noted = self.note_call(thread),
            libc::PTRACE_EVENT_EXEC if self.gap.is_none() => noted = self.note_program(thread),
            _ => {}
        }
        // A thread that was killed meanwhile cannot be resumed, and never made its call.
        if request(next, thread, passed_on as usize).is_ok() {
            if let Err(error) = noted {
                self.gap = Some(error);
            }
        }
    }

    fn note_call(&mut self, thread: pid_t) -> io::Result<()> {
        self.has_calls = true;
        let mut message: libc::c_ulong = 0;
        request(libc::PTRACE_GETEVENTMSG, thread, &raw mut message as usize)?;
        if message == u64::from(filter::FOREIGN_CALL) {
            return Err(io::Error::other(
                "it ran a program for another kind of processor",
            ));
        }
        let r = registers(thread)?;
        if self
            .loading
            .get(&thread)
            .is_some_and(|loader| loader.contains(&r.rip))
        {
            return Ok(());
        }
        // What the loader opens from now on is a plugin.
        self.loading.remove(&thread);
        let call = Call {
            thread,
            number: r.orig_rax as i64,
            arguments: [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9],
        };
        for access in call.accesses()? {
            self.observer.note(thread, access)?;
        }
        Ok(())
    }

    /// The kernel opens a program's loader itself.
    fn note_program(&mut self, thread: pid_t) -> io::Result<()> {
        let maps = fs::read_to_string(format!("/proc/{thread}/maps"))?;
        let mut files = Vec::new();
        for line in maps.lines() {
            files.extend(line.find(" /").map(|at| &line[at + 1..]));
        }
        files.dedup();
        if self.observer.scope() == Scope::AfterLoading {
            // A static program is the only file, and any other starts in its loader.
            if files.len() > 1 {
                let start = registers(thread)?.rip;
                let loader = maps
                    .lines()
                    .filter_map(addresses)
                    .find(|it| it.contains(&start));
                self.loading.insert(thread, loader.unwrap_or_default());
            }
            return Ok(());
        }
        for file in files {
            let location = Location {
                folder: "".into(),
                name: file.into(),
            };
            let access = Access::Path {
                location,
                how: Use::Read,
                follows: true,
            };
            self.observer.note(thread, access)?;
        }
        Ok(())
    }
}

/// Those of one line of `/proc/PID/maps`.
fn addresses(line: &str) -> Option<Range<u64>> {
    let (start, end) = line.split(' ').next()?.split_once('-')?;
    Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
}

fn registers(thread: pid_t) -> io::Result<libc::user_regs_struct> {
    // SAFETY: the registers are integers, for which zero is a value.
    let mut registers: libc::user_regs_struct = unsafe { std::mem::zeroed() };
    request(libc::PTRACE_GETREGS, thread, &raw mut registers as usize)?;
    Ok(registers)
}

/// Waits for a thread to stop or end, and does not reap it. It fails if there is none to wait for.
fn next_change(kind: libc::idtype_t, id: pid_t, flags: c_int) -> io::Result<Option<Change>> {
    let flags = flags | libc::WEXITED | libc::WNOWAIT | libc::__WALL;
    // SAFETY: all zeroes is a valid `siginfo_t`.
    let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
    // SAFETY: the kernel writes only into `info`.
    while unsafe { libc::waitid(kind, id as libc::id_t, &mut info, flags) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    // SAFETY: `waitid` fills in these two fields, or leaves them zero.
    let (thread, status) = unsafe { (info.si_pid(), info.si_status()) };
    Ok(match info.si_code {
        _ if thread == 0 => None,
        libc::CLD_TRAPPED | libc::CLD_STOPPED => Some(Change::Stopped(thread, status)),
        _ => Some(Change::Ended(thread)),
    })
}

/// `data` is a number, or the address of a value of the type that the request writes.
fn request(kind: libc::c_uint, thread: pid_t, data: usize) -> io::Result<()> {
    // SAFETY: the callers above pass the address of a live value of the right type, or no address.
    match unsafe {
        libc::syscall(
            libc::SYS_ptrace,
            kind as usize,
            thread as usize,
            0usize,
            data,
        )
    } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
