//! `hipkiln run` passes on the exit status, signals and the terminal.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use hipkiln_tests::{Project, Run, SYSTEM_PYTHON};

#[test]
fn a_signal_reaches_the_command_which_decides_what_follows() {
    let project = Project::default();
    for (sent, heard, code) in [
        ("TERM", "TERM", Some(5)),
        ("USR1", "USR1", Some(5)),
        ("KILL", "TERM", None),
    ] {
        let script = format!(
            "trap 'echo heard; exit 5' {heard}; echo ready; for _ in $(seq 300); do sleep 0.1; done"
        );
        let mut run = project.hipkiln("run -- sh -c");
        run.arg(script)
            .env("TMPDIR", project.path(""))
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut run = run.spawn().unwrap();
        let mut stdout = BufReader::new(run.stdout.take().unwrap());
        let mut said = String::new();
        stdout.read_line(&mut said).unwrap();
        project
            .command("sh")
            .args(["-c", &format!("kill -{sent} {}", run.id())])
            .run()
            .ok();
        stdout.read_to_string(&mut said).unwrap();
        assert_eq!(
            (&*said, run.wait().unwrap().code()),
            ("ready\nheard\n", code),
            "{sent}"
        );
    }
}

mod full {
    use super::*;

    #[test]
    fn the_status_is_the_commands() {
        let project = Project::with(&[("text", "")]);
        let said = project
            .hipkiln("run --report r.json -- sh -c")
            .arg("echo hi; exit 7")
            .run()
            .exits(7)
            .out;
        assert_eq!(
            (&*said, &project.json("r.json")["exit_status"]),
            ("hi\n", &7.into())
        );
        project
            .hipkiln("run -- no-such-program")
            .run()
            .says(127, &["no-such-program"]);
        project.hipkiln("run -- ./text").run().exits(126);
        for signal in [2, 9, 11, 15] {
            let mut run = project.hipkiln("run --report r.json --");
            let die = format!(
                "import os, signal as s; s.signal(2, s.SIG_DFL); os.kill(os.getpid(), {signal})"
            );
            let status = run
                .arg(SYSTEM_PYTHON)
                .args(["-c", &die])
                .output()
                .unwrap()
                .status;
            assert_eq!(status.signal(), Some(signal));
            assert_eq!(project.json("r.json")["exit_status"], 128 + signal);
        }
    }

    #[test]
    fn the_command_hears_ctrl_c_once_from_its_own_terminal() {
        let command = "import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [2])
print('name?', os.tcgetpgrp(0) == os.getpgrp(), flush=True)
print('hello', input(), 'waiting', flush=True)
senders = [signal.sigtimedwait([2], 30).si_pid]
while more := signal.sigtimedwait([2], 0.5): senders.append(more.si_pid)
print('senders', senders)";
        let user = "import os, pty, sys
pid, terminal = pty.fork()
if not pid: os.execvp('hipkiln', ['hipkiln', 'run', '--', sys.executable, 'command.py'])
screen = b''
for prompt, keys in (b'name?', b'kiln\\n'), (b'waiting', b'\\x03'), (b'CPU-hours', b''):
    while prompt not in screen: screen += os.read(terminal, 999)
    os.write(terminal, keys)
print(screen.decode(), 'status', os.waitpid(pid, 0)[1])";
        let project = Project::with(&[("command.py", command)]);
        let screen = project
            .command(SYSTEM_PYTHON)
            .args(["-c", user])
            .run()
            .ok()
            .out;
        for expected in ["name? True", "hello kiln", "senders [0]", "status 0"] {
            assert!(screen.contains(expected), "{screen}");
        }
    }
}
