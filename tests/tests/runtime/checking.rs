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

/// A saxpy with this body, from line 4 on, whose threads share `t`.
fn with_shared(body: &str) -> String {
    format!(
        "extern \"C\" __global__ void saxpy(float a, const float *x, float *y, unsigned n)\n{{\n\
         __shared__ volatile int t[256];\n{body}\n}}\n"
    )
}

const LOCKSTEP: &str = "t[threadIdx.x] = threadIdx.x;\nint other = t[threadIdx.x ^ 1];\n\
    if (threadIdx.x == 1) y[0] = other + 7;";

#[test]
fn an_ordinary_build_names_the_lines_that_rely_on_lockstep() {
    let project = Project::with(&[("k.hip", &with_shared(LOCKSTEP))]);
    load(&project, "", &[]).run().exits(1).shows(&[
        "k.hip:4, thread 1 of block 0 writes byte 4 of the shared `t`",
        "k.hip:5, thread 0 of block 0, which reads it",
        "put __syncwarp() between",
    ]);
}

mod full {
    use super::*;

    /// Builds `k.hip` with these variables, and gives the command that runs it.
    fn load_with(project: &Project, variables: &str) -> Command {
        project
            .sh(&format!("{variables} hipkiln build k.hip -t host"))
            .ok();
        let mut run = project.command(load_example());
        run.arg("kernels/k/host.co").env("HIPKILN_BACKEND", "host");
        run.env("HIPKILN_CHECK", "1");
        run
    }

    #[test]
    fn clang_finds_lockstep_in_a_kernel_that_only_has_volatile() {
        let source = "__device__ int all[256];\n\
            extern \"C\" __global__ void saxpy(float, const float *, float *y, unsigned) {\n\
            volatile int *t = all; t[threadIdx.x] = 1;\n\
            if (t[threadIdx.x ^ 1] == 2) y[0] = 0; }\n\
            __global__ void plain(int *y) { y[threadIdx.x] = 1; }";
        let project = Project::with(&[("k.hip", source)]);
        let said = load_with(&project, "CXX=clang++-19").run().exits(1);
        said.shows(&["k.hip:3, thread 1 ", "k.hip:4, thread 0 ", "in step"]);
    }

    #[test]
    fn a_waiver_in_a_header_counts_only_while_it_is_there() {
        let project = Project::with(&[("k.hip", "#include \"süß dir/k.h\"")]);
        let waived = LOCKSTEP.replacen('\n', " // hipkiln: allow\r\n", 1);
        project.write("süß dir/k.h", with_shared(&waived));
        load(&project, "", &[]).run().ok().shows(&["host [7.0]"]);
        project.write("süß dir/k.h", with_shared(LOCKSTEP));
        load(&project, "", &[])
            .run()
            .exits(1)
            .shows(&["dir/k.h:4,"]);
        let unwatched = load(&project, "-DHIPKILN_UNWATCHED", &[]).run().ok();
        unwatched.shows(&["host [7.0]"]);
    }

    #[test]
    fn a_plain_kernel_beside_a_watched_one_is_still_vectorised() {
        let plain = "__global__ void twice(float *y) { y[threadIdx.x] *= 2; }";
        let project = Project::with(&[("k.hip", &(with_shared("t[threadIdx.x] = 1;") + plain))]);
        let said = project.sh("hipkiln build k.hip -t host -- -fopt-info-vec 2>&1");
        said.ok().shows(&["loop vectorized"]);
    }

    #[test]
    fn a_thread_that_spins_is_an_error() {
        let body = "t[threadIdx.x] = 0; __syncthreads();\n\
            if (threadIdx.x == 200) t[0] = 1;\n\
            while (!t[0]) {}";
        let project = Project::with(&[("k.hip", &with_shared(body))]);
        for variables in ["", "HIPKILN_CHECK=1"] {
            let said = load_with(&project, variables).run().exits(1);
            said.shows(&["k.hip:6, thread 0 of block 0 spins until another thread acts"]);
        }
    }

    #[test]
    fn a_launch_ends_that_would_wait_for_a_stopped_thread() {
        let body = "t[threadIdx.x] = 0; __syncthreads();\n\
            if (threadIdx.x == 0) t[0] = x[1];\n\
            while (!__syncthreads_or(t[threadIdx.x])) {}";
        let project = Project::with(&[("k.hip", &with_shared(body))]);
        load_with(&project, "HIPKILN_CHECK=1")
            .run()
            .exits(1)
            .shows(&[
                "has mistakes:",
                "k.hip:5, thread 0 of block 0 reads element 1 of argument",
                "the rest of the launch was not run",
            ]);
    }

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
