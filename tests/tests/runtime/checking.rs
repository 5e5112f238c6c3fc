//! Finding a kernel's mistakes on the host: with our checker, and with the usual tools.

use std::process::Command;

use hipkiln_tests::{Project, Run, Variant, command, load_example};

/// A saxpy whose threads meet, so that their stacks are moved about. `examples/load` gives it 256
/// threads and one element, so with `-DLIMIT=256` it overruns its buffers in line 7.
const SOURCE: &str =
    "extern \"C\" __global__ void saxpy(float a, const float *x, float *y, unsigned n)
{
    float own[40] = {a};
    if (threadIdx.x % 2) { float more[300] = {a}; own[1] = more[threadIdx.x]; }
    __syncthreads();
    if (threadIdx.x < LIMIT)
        y[threadIdx.x] += own[n - 1] * x[threadIdx.x];
}
";

/// Builds it with these flags, and gives the command that runs it below `tool`.
fn load(project: &Project, flags: &str, tool: &[&str]) -> Command {
    project.build(&format!("k.hip -t host -- {flags}"));
    let mut run = project.command("timeout");
    run.args(["-s", "KILL", "300"])
        .args(tool)
        .arg(load_example());
    run.arg("kernels/k/host.co").env("HIPKILN_BACKEND", "host");
    run
}

fn project() -> Project {
    Project::with(&[("k.hip", SOURCE)])
}

#[test]
fn coverage_counts_each_thread() {
    let project = project();
    load(&project, "--coverage -O0 -DLIMIT=1", &[])
        .run()
        .ok()
        .shows(&["host [7.0]"]);
    let counts = project
        .sh("gcov -t kernels/.coverage/k/module.gcda | tr -d ' '")
        .ok();
    counts.shows(&["\n256:6:if(threadIdx.x<LIMIT)", "\n1:7:y["]);
}

mod full {
    use super::*;

    #[test]
    fn gdb_shows_a_kernels_variables_at_a_breakpoint() {
        let commands = [
            "set breakpoint pending on",
            "break k.hip:7",
            "run",
            "bt 1",
            "p own[0]",
            "c",
        ];
        let mut gdb = vec!["gdb", "-nx", "-batch"];
        gdb.extend(
            commands
                .into_iter()
                .flat_map(|command| ["-ex", command])
                .chain(["--args"]),
        );
        let words = [
            "saxpy (a=2,",
            "k.hip:7",
            "$1 = 2",
            "host [7.0]",
            "exited normally",
        ];
        load(&project(), "-g -O0 -DLIMIT=1", &gdb)
            .run()
            .ok()
            .shows(&words);
    }

    #[test]
    fn valgrind_names_just_the_line_of_an_overrun() {
        let project = project();
        let valgrind = ["valgrind", "-q", "--error-exitcode=9"];
        load(&project, "-g -O0 -DLIMIT=1", &valgrind)
            .run()
            .ok()
            .shows(&["host [7.0]"]);
        let said = load(&project, "-g -O0 -DLIMIT=65", &valgrind)
            .run()
            .exits(9);
        said.shows(&["Invalid write of size 4", "saxpy (k.hip:7)"]);
    }

    #[test]
    fn the_sanitizers_name_just_the_line_of_an_overrun() {
        let project = project();
        let library = project
            .command("g++")
            .arg("-print-file-name=libasan.so")
            .run()
            .ok()
            .shows(&["/"])
            .text();
        let preload = [
            "env",
            &format!("LD_PRELOAD={}", library.trim()),
            "ASAN_OPTIONS=detect_leaks=0",
        ];
        let flags = "-g -fsanitize=address,undefined -DLIMIT";
        assert_eq!(
            load(&project, &format!("{flags}=1"), &preload)
                .run()
                .ok()
                .text(),
            "host [7.0]\n"
        );
        let words = ["heap-buffer-overflow", "in saxpy", "k.hip:7"];
        load(&project, &format!("{flags}=65"), &preload)
            .run()
            .exits(1)
            .shows(&words);
    }

    #[test]
    fn the_variable_switches_the_checker_with_either_compiler() {
        let project = project();
        let build = |variables: &str| {
            project
                .sh(&format!(
                    "{variables} hipkiln build k.hip -t host -- -DLIMIT=2"
                ))
                .ok();
            project.sh("cksum kernels/k/host.co").ok().out
        };
        let plain = build("");
        for compiler in ["g++", "clang++-19"] {
            let mut run = load(&project, "-DLIMIT=2", &[]);
            build(&format!("CXX={compiler} HIPKILN_CHECK=1"));
            run.run().exits(1).shows(&[
                "kernel saxpy",
                " k.hip:7, thread 1 of block 0 reads element 1 of argument",
            ]);
        }
        assert_eq!(build("HIPKILN_CHECK=0"), plain);
        let refused = project.sh("HIPKILN_CHECK=maybe hipkiln build k.hip -t host");
        refused.says(2, &["HIPKILN_CHECK is `maybe`"]);
    }

    #[test]
    fn all_our_kernels_run_clean_under_the_checker() {
        let programs = ["conformance", "saxpy", "decoder"].map(|name| ["--bin", name]);
        Variant::Checked
            .cargo_build()
            .args(programs.as_flattened())
            .run()
            .ok();
        let checked = |program: &str| {
            let mut run = command(Variant::Checked.program(program));
            run.env("HIPKILN_BACKEND", "host").env("HIPKILN_CHECK", "1");
            run
        };
        checked("saxpy").run().ok().shows(&["on host"]);
        checked("decoder").run().ok().shows(&["step 2 on host"]);
        // The two cases with whole data sets take minutes when checked. Others run the same kernels.
        let skipped = ["host1::", "matches_gemmi", "matches_scirpy"].map(|name| ["--skip", name]);
        let words = [
            "host0::ecal_matches",
            "host0::hamming_matches",
            "host0::scale_fit",
            " 0 failed",
        ];
        checked("conformance")
            .args(skipped.as_flattened())
            .run()
            .ok()
            .shows(&words);
    }
}
