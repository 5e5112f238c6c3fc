//! `hipkiln run` reaches compilers that a build starts by their full paths.

use hipkiln_tests::{Project, Toolchain, deps};

const SOURCE: &str = "__global__ void k(int *x) { *x = 1; }\n";
const MAKEFILE: &str = "all: k.o plain.o
k.o: ; $(CLANG) $(QUICK) -O3 --offload-arch=gfx908,gfx90a -cuid=1 -c k.hip
plain.o: ; $(CLANG) -c plain.cpp
";

#[test]
fn clang_is_reached_behind_a_link_of_another_name() {
    let project = Project::without_hip(&[("k.hip", SOURCE)]);
    let line = "ln -s $CLANG c++ && hipkiln run -- ./c++ $QUICK --offload-arch=gfx90a -c k.hip";
    project.sh(line).says(0, &["1 HIP compile: 0 hits"]);
}

#[test]
fn an_intercepted_compile_shares_the_launchers_results() {
    let project = Project::without_hip(&[("k.hip", SOURCE)]);
    let line = "$CLANG $QUICK --offload-arch=gfx90a -c k.hip";
    project.sh(&format!("hipkiln cc {line}")).ok();
    assert!(
        project
            .sh(&format!("hipkiln run -- {line}"))
            .ok()
            .all_cached()
    );
}

/// Cleans a build's environment in the way that Spack does.
const SPACKS_CLEANING: &str = "import os
class Changes(dict):
    def set(self, name, value): self[name] = value
def clean_environment(): return Changes(LD_PRELOAD=None, PYTHONPATH=None)
def setup_package():
    for name, value in clean_environment().items():
        os.environ.pop(name, None)
        if value: os.environ[name] = value
";

/// Makes a program with `build`, and insists that `line` prints the same below a run as alone.
#[track_caller]
fn is_undisturbed(build: &str, line: &str) {
    let project = Project::with(&[
        (
            "main.c",
            "int puts(const char *); int main(void) { puts(\"ran\"); }",
        ),
        ("line", &format!("exec 2>&1; {line}")),
    ]);
    project.sh(build).ok();
    let alone = project.sh("sh line").ok().out;
    let ran = project.sh("hipkiln run -- sh line").ok();
    assert!(!ran.err.contains("not intercepted"), "{}", ran.err);
    assert_eq!(ran.out, alone);
}

#[test]
fn a_library_may_have_much_static_thread_local_data() {
    let library = "__thread char arena[32768] __attribute__((tls_model(\"initial-exec\")));
                   char *touch(void) { return arena; }";
    let link = "cc main.c -Wl,--no-as-needed ./arena.so";
    is_undisturbed(
        &format!("cc -shared -fPIC -xc - -o arena.so <<<'{library}' && {link}"),
        "./a.out",
    );
}

#[test]
fn rustc_is_undisturbed() {
    is_undisturbed("true", "rustc --version");
}

#[test]
fn ldd_lists_only_a_programs_own_libraries() {
    is_undisturbed("cc main.c", "ldd ./a.out | cut -d'(' -f1");
}

#[test]
fn a_server_may_outlive_the_run() {
    let project = Project::default();
    let server = "sh -c 'read _ <go; /bin/echo ran' >said 2>&1 & exit";
    project.write("start", server);
    let line = "mkfifo go said; cat said >heard & hipkiln run -- sh start && echo >go && wait";
    project.sh(line).ok();
    assert_eq!(project.text("heard"), "ran\n");
}

mod full {
    use super::*;

    #[test]
    fn clang_is_reached_wherever_it_starts() {
        for toolchain in Toolchain::all() {
            let files = [
                ("k.hip", SOURCE),
                ("plain.cpp", "int f() { return 1; }"),
                ("Makefile", MAKEFILE),
            ];
            let project = Project::without_hip(&files).on(toolchain);
            project.sh("make && mv k.o expected.o").ok();

            let ran = project
                .sh("hipkiln run -- make -B")
                .says(0, &["1 HIP compile: 0 hits"]);
            assert!(
                project.read("k.o") == project.read("expected.o") && !ran.err.contains("ld.so")
            );
            project
                .sh("hipkiln run --intercept -- make -B")
                .says(0, &["1 HIP compile: 1 hit"]);
            let only = "hipkiln run -t gfx90a --only-targets -- make -B";
            let ran = project
                .sh(only)
                .says(0, &["dropped: gfx908", "dropping targets saved"]);
            assert_eq!(ran.report["bypassed"], 0);
            let ran = project.sh("hipkiln run --intercept=false -- make -B").ok();
            assert_eq!(ran.report["compiles"]["hits"], 0);
            project.write("k.hip", "no code");
            project
                .sh("hipkiln run -- make -B")
                .says(2, &["k.hip:1:1: error", "1 failed"]);
        }
    }

    /// Its `install.py` prints `LD_PRELOAD` and runs make, as in a build of Spack's.
    fn spack_package() -> Project {
        let install = "import subprocess, spack.build_environment as b; b.setup_package()
subprocess.run('printenv LD_PRELOAD; make k.o', shell=True, check=True)";
        Project::without_hip(&[
            ("k.hip", SOURCE),
            ("Makefile", MAKEFILE),
            ("spack/build_environment.py", SPACKS_CLEANING),
            ("install.py", install),
        ])
    }

    #[test]
    fn spack_keeps_only_our_preloaded_library() {
        let run = "LD_PRELOAD=libm.so.6 hipkiln run -- /usr/bin/python3 install.py";
        let ran = spack_package().sh(run).says(0, &["1 HIP compile: 0 hits"]);
        assert!(!ran.out.contains("libm.so"));
    }

    #[test]
    fn a_build_by_spack_is_deferred() {
        let run = "hipkiln run --on-demand --map-paths -- /usr/bin/python3 install.py";
        spack_package().sh(run).says(0, &["deferred;"]);
    }

    #[test]
    fn sanitizers_are_undisturbed() {
        for flags in ["address", "address -static-libasan", "thread"] {
            // With much randomness in their addresses, older sanitizers fail to start.
            let line = "ASAN_OPTIONS=detect_leaks=0 setarch -R ./a.out";
            is_undisturbed(&format!("cc -fsanitize={flags} main.c"), line);
        }
    }

    #[test]
    fn debuggers_are_undisturbed() {
        let line =
            "valgrind -q --tool=none ./a.out && gdb -batch -ex run ./a.out | sed 's/[0-9]//g'";
        is_undisturbed("cc main.c", line);
    }

    #[test]
    fn other_loaders_are_undisturbed() {
        is_undisturbed("musl-gcc main.c", "./a.out");
        let old = deps().join("old-glibc/x86_64-conda-linux-gnu/sysroot/lib64/ld-2.17.so");
        for (flag, loader, exit) in [
            (
                "-m64",
                old.to_str().unwrap(),
                "mov $60, %eax; mov $0, %edi; syscall",
            ),
            (
                "-m32",
                "/lib/ld-linux.so.2",
                "mov $1, %eax; mov $0, %ebx; int $0x80",
            ),
        ] {
            let link =
                format!("cc {flag} -nostdlib -pie -Wl,--dynamic-linker={loader} -x assembler -");
            is_undisturbed(
                &format!("{link} <<<'.globl _start; _start: {exit}'"),
                "./a.out",
            );
        }
    }

    #[test]
    fn a_chroot_need_not_hold_the_library() {
        let libraries = "$(ldd a.out | grep -o '/[^ ]*')";
        let build = format!("cc main.c && mkdir root && cp --parents a.out {libraries} root");
        is_undisturbed(
            &build,
            "unshare --map-root-user /usr/sbin/chroot root /a.out",
        );
    }

    #[test]
    fn a_makefile_may_add_a_preloaded_library() {
        let makefile = "all: ; @LD_PRELOAD=libm.so.6:$(LD_PRELOAD) ./a.out";
        is_undisturbed(&format!("cc main.c && echo '{makefile}' >Makefile"), "make");
    }

    #[test]
    fn hipcc_is_reached_through_the_clang_that_it_starts() {
        let project = Project::without_hip(&[("k.cpp", SOURCE)]).with_hipcc();
        let line = "$HIPCC $QUICK --offload-arch=gfx90a -cuid=1 -c k.cpp";
        project.sh(&format!("{line} -o plain.o")).ok();
        // Behind the launcher, it must not be taken a second time.
        for (start, hits) in [("", "0 hits"), ("", "1 hit"), ("hipkiln cc", "0 hits")] {
            let run = format!("hipkiln run --intercept -- {start} {line} && cmp k.o plain.o");
            project
                .sh(&run)
                .says(0, &[&format!("1 HIP compile: {hits}")]);
        }
        let passed = project
            .sh(&format!(
                "hipkiln run --intercept -- hipkiln cc {line} -save-temps"
            ))
            .ok();
        assert_eq!(
            passed.report["passed"],
            serde_json::json!([{"reason": "-save-temps", "count": 1}])
        );
    }
}
