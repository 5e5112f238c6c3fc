//! The seccomp filter that stops a traced program at the calls that matter.

use std::mem::offset_of;
use std::ops::RangeInclusive;

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET, SECCOMP_RET_ALLOW,
    SECCOMP_RET_TRACE, seccomp_data, sock_filter,
};

use super::calls;

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;
/// The number that the tracer is given for a call of another kind of processor.
pub(super) const FOREIGN_CALL: u32 = 1;

fn load(offset: usize) -> sock_filter {
    statement(BPF_LD | BPF_ABS, offset as u32)
}

fn finish(action: u32) -> sock_filter {
    statement(BPF_RET, action)
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k,
    }
}

/// Compares what was loaded with `value`, and skips so many instructions.
fn skip(test: u32, value: u32, if_true: usize, if_false: usize) -> sock_filter {
    sock_filter {
        code: (BPF_JMP | test) as u16,
        jt: if_true as u8,
        jf: if_false as u8,
        k: value,
    }
}

/// Stops at the listed calls, at unknown ones, and at those that use a `watched` descriptor.
pub(super) fn program(watched: &[RangeInclusive<u32>]) -> Vec<sock_filter> {
    let load_number = load(offset_of!(seccomp_data, nr));
    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        skip(BPF_JEQ, AUDIT_ARCH_X86_64, 1, 0),
        finish(SECCOMP_RET_TRACE | FOREIGN_CALL),
    ];
    for range in watched {
        for &(number, place) in calls::DESCRIPTOR_CALLS {
            // Each test that fails skips the rest of these six.
            program.extend([
                load_number,
                skip(BPF_JEQ, number as u32, 0, 4),
                load(offset_of!(seccomp_data, args) + 8 * place),
                skip(BPF_JGE, *range.start(), 0, 2),
                skip(BPF_JGT, *range.end(), 1, 0),
                finish(SECCOMP_RET_TRACE),
            ]);
        }
    }
    let numbers = calls::traced();
    let count = numbers.len();
    program.push(load_number);
    program.push(skip(BPF_JGT, calls::LAST_KNOWN, count + 1, 0));
    for (index, number) in numbers.enumerate() {
        program.push(skip(BPF_JEQ, number, count - index, 0));
    }
    program.push(finish(SECCOMP_RET_ALLOW));
    program.push(finish(SECCOMP_RET_TRACE));
    program
}

/// Filters this process and its descendants. It only makes system calls. A failure shows in that the
/// tracer hears of no call.
pub(super) fn install(program: &[sock_filter]) {
    let program = libc::sock_fprog {
        len: program.len() as u16,
        filter: program.as_ptr().cast_mut(),
    };
    // Some kernels would otherwise slow the filtered program down, to guard it against speculation.
    let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    let mode = libc::SECCOMP_SET_MODE_FILTER as usize;
    // SAFETY: the kernel only reads the program, which is live.
    unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize);
        libc::syscall(libc::SYS_seccomp, mode, flags, &program);
    }
}
