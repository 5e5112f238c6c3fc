//! Runs a command under ptrace, with a seccomp filter that stops it only at calls that name files or
//! use an inherited descriptor.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Read, Write};
use std::ops::RangeInclusive;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET, c_int, pid_t, sock_filter,
};
use rustix::process::{Signal, set_parent_process_death_signal};

use super::calls::{self, Call};
use super::footprint::{Access, Footprint, Use};
use hipkiln_io::output::tell;

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;
/// How long a process that the command leaves behind is waited for.
const GRACE_SECONDS: u32 = 5;

/// The command's first process, for the signal handler. It is 0 once that has ended.
static ROOT: AtomicI32 = AtomicI32::new(0);

/// Runs the command to its end, even if it cannot be traced. The footprint is whole unless there
/// is an error beside the status.
///
/// The calling process must have no other thread and no other child. `forked` may start threads.
pub fn run(
    command: &mut Command,
    footprint: &mut Footprint,
    forked: impl FnOnce() -> io::Result<()>,
) -> io::Result<(ExitStatus, io::Result<()>)> {
    let (mut ours, mut theirs) = UnixStream::pair()?;
    let filter = filter(&footprint.descriptors.watched_ranges());
    // SAFETY: there is one thread, so the child may go on as this process could.
    let root = unsafe { libc::fork() };
    if root == 0 {
        drop(ours);
        let _ = set_parent_process_death_signal(Some(Signal::KILL));
        if theirs.read_exact(&mut [0]).is_ok() {
            install(&filter);
        }
        let error = command.exec();
        tell(format_args!(
            "hipkiln: error: cannot run {:?}: {error}",
            command.get_program()
        ));
        // SAFETY: this ends the copy without the destructors, which belong to the original.
        unsafe { libc::_exit(127) };
    }
    if root < 0 {
        return Err(io::Error::last_os_error());
    }
    forked()?;
    ROOT.store(root, Ordering::Relaxed);
    handle_signals();
    let options = libc::PTRACE_O_TRACESECCOMP
        | libc::PTRACE_O_TRACEEXEC
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK;
    // Without a tracer the filter would make its calls fail, so the child waits to hear of one.
    let seized = request(libc::PTRACE_SEIZE, root, options as usize)
        .and_then(|()| ours.write_all(&[1]))
        .map_err(|error| io::Error::other(format!("this machine does not allow ptrace: {error}")));
    drop(ours);
    let mut tracer = Tracer {
        footprint,
        result: seized,
        threads: HashSet::new(),
        has_calls: false,
    };
    let status = tracer.follow(root)?;
    if !tracer.has_calls {
        tracer.fail(io::Error::other(
            "this machine does not allow a seccomp filter",
        ));
    }
    Ok((status, tracer.result))
}

struct Tracer<'a> {
    footprint: &'a mut Footprint,
    /// The first reason why the footprint is not whole.
    result: io::Result<()>,
    threads: HashSet<pid_t>,
    has_calls: bool,
}

impl Tracer<'_> {
    fn fail(&mut self, error: io::Error) {
        if self.result.is_ok() {
            self.result = Err(error);
        }
    }

    fn follow(&mut self, root: pid_t) -> io::Result<ExitStatus> {
        let mut ended = None;
        loop {
            let mut status = 0;
            // SAFETY: the kernel writes one integer.
            let thread = unsafe { libc::waitpid(-1, &mut status, libc::__WALL) };
            if thread < 0 {
                let error = io::Error::last_os_error();
                if error.kind() != io::ErrorKind::Interrupted {
                    return ended.ok_or(error);
                } else if ended.is_some() {
                    self.end_stragglers();
                }
            } else if libc::WIFSTOPPED(status) {
                self.threads.insert(thread);
                self.resume(thread, status);
            } else {
                self.threads.remove(&thread);
                if thread == root {
                    ROOT.store(0, Ordering::Relaxed);
                    ended = Some(ExitStatus::from_raw(status));
                    // SAFETY: this only sets a timer, whose signal has a handler.
                    unsafe { libc::alarm(GRACE_SECONDS) };
                }
            }
        }
    }

    /// They cannot be left running, as their filter needs a tracer.
    fn end_stragglers(&mut self) {
        self.fail(io::Error::other(
            "it left a process running, which had to be ended",
        ));
        // SAFETY: these calls touch no memory. The id of a traced thread is not used again until
        // this process has waited for it.
        unsafe {
            for &thread in &self.threads {
                libc::kill(thread, libc::SIGKILL);
            }
            libc::alarm(1);
        }
    }

    fn resume(&mut self, thread: pid_t, status: c_int) {
        let signal = libc::WSTOPSIG(status);
        let (mut next, mut passed_on) = (libc::PTRACE_CONT, 0);
        let noted = match status >> 16 {
            libc::PTRACE_EVENT_SECCOMP => self.note_call(thread),
            libc::PTRACE_EVENT_EXEC => self.note_program(thread),
            event => {
                if event == 0 {
                    passed_on = signal;
                } else if event == libc::PTRACE_EVENT_STOP && signal != libc::SIGTRAP {
                    // It stays stopped, as by Ctrl-Z, until it is continued.
                    next = libc::PTRACE_LISTEN;
                }
                Ok(())
            }
        };
        // A thread that was killed meanwhile cannot be resumed, and never made its call.
        if let (Ok(()), Err(error)) = (request(next, thread, passed_on as usize), noted) {
            self.fail(error);
        }
    }

    fn note_call(&mut self, thread: pid_t) -> io::Result<()> {
        self.has_calls = true;
        if self.result.is_err() {
            return Ok(());
        }
        if event_message(thread)? != 0 {
            return Err(io::Error::other(
                "it ran a program for another kind of processor",
            ));
        }
        // SAFETY: the registers are integers, for which zero is a value.
        let mut r: libc::user_regs_struct = unsafe { std::mem::zeroed() };
        request(libc::PTRACE_GETREGS, thread, &raw mut r as usize)?;
        let arguments = [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9];
        Call {
            thread,
            number: r.orig_rax as i64,
            arguments,
        }
        .note(self.footprint)
    }

    /// The kernel opens a program's loader itself.
    fn note_program(&mut self, thread: pid_t) -> io::Result<()> {
        let former = event_message(thread)? as pid_t;
        if former != thread {
            self.threads.remove(&former);
        }
        for line in fs::read_to_string(format!("/proc/{thread}/maps"))?.lines() {
            if let Some(at) = line.find(" /").filter(|_| self.result.is_ok()) {
                let access = Access {
                    how: Use::Read,
                    follows: true,
                };
                self.footprint.touch(Path::new(&line[at + 1..]), access)?;
            }
        }
        Ok(())
    }
}

fn event_message(thread: pid_t) -> io::Result<libc::c_ulong> {
    let mut message: libc::c_ulong = 0;
    request(libc::PTRACE_GETEVENTMSG, thread, &raw mut message as usize)?;
    Ok(message)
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

/// Stops at the listed calls and at unknown ones, and with the message 1 at another processor's.
fn filter(watched: &[RangeInclusive<u32>]) -> Vec<sock_filter> {
    let step = |code: u32, k: u32, jt: usize| sock_filter {
        code: code as u16,
        jt: jt as u8,
        jf: 0,
        k,
    };
    let numbers = calls::traced();
    let count = numbers.len();
    let mut program = vec![
        step(
            BPF_LD | BPF_ABS,
            std::mem::offset_of!(libc::seccomp_data, arch) as u32,
            0,
        ),
        step(BPF_JMP | BPF_JEQ, AUDIT_ARCH_X86_64, 1),
        step(BPF_RET, libc::SECCOMP_RET_TRACE | 1, 0),
    ];
    let load_number = step(
        BPF_LD | BPF_ABS,
        std::mem::offset_of!(libc::seccomp_data, nr) as u32,
        0,
    );
    for range in watched {
        for &(number, place) in calls::DESCRIPTOR_CALLS {
            let argument = std::mem::offset_of!(libc::seccomp_data, args) + 8 * place;
            // Each test that fails jumps past these six steps.
            program.extend([
                load_number,
                sock_filter {
                    jf: 4,
                    ..step(BPF_JMP | BPF_JEQ, number as u32, 0)
                },
                step(BPF_LD | BPF_ABS, argument as u32, 0),
                sock_filter {
                    jf: 2,
                    ..step(BPF_JMP | BPF_JGE, *range.start(), 0)
                },
                step(BPF_JMP | BPF_JGT, *range.end(), 1),
                step(BPF_RET, libc::SECCOMP_RET_TRACE, 0),
            ]);
        }
    }
    program.push(load_number);
    program.push(step(BPF_JMP | BPF_JGT, calls::LAST_KNOWN, count + 1));
    for (index, number) in numbers.enumerate() {
        program.push(step(BPF_JMP | BPF_JEQ, number, count - index));
    }
    program.push(step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    program.push(step(BPF_RET, libc::SECCOMP_RET_TRACE, 0));
    program
}

/// A failure shows in that the tracer hears of no call.
fn install(filter: &[sock_filter]) {
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_ptr().cast_mut(),
    };
    // Some kernels would otherwise slow the filtered program down, to guard it against speculation.
    let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the kernel only reads the program, which is live.
    unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize);
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER as usize,
            flags,
            &program,
        );
    }
}

/// The tracer must outlive its command. A terminal sends its signals to both, and the others are
/// passed on. Each one also interrupts the tracer's wait.
fn handle_signals() {
    extern "C" fn pass_on(signal: c_int) {
        let root = ROOT.load(Ordering::Relaxed);
        if root > 0 && matches!(signal, libc::SIGTERM | libc::SIGHUP) {
            // SAFETY: `kill` may be called in a handler.
            unsafe { libc::kill(root, signal) };
        }
    }
    for signal in [
        libc::SIGINT,
        libc::SIGQUIT,
        libc::SIGTERM,
        libc::SIGHUP,
        libc::SIGALRM,
    ] {
        // SAFETY: a zeroed action is valid, and the handler only loads an atomic and calls `kill`.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = pass_on as *const () as usize;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}
