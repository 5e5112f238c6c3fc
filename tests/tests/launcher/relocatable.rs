//! Device code that calls into other sources: links with `-fgpu-rdc`, and modules of several sources.

use hipkiln_tests::{Project, Toolchain};

const CALLER: &str = "__attribute__((device)) int step(int);\n\
                      __attribute__((device, used)) int (*entry)(int) = step;\nint main() {}\n";
const STUBS: &str = "void __hipRegisterVar() {} void __hipUnregisterFatBinary() {}\n\
                     void __hipRegisterFunction() {} void __hipRegisterSurface() {}\n\
                     void __hipRegisterTexture() {} void __hipRegisterManagedVar() {}\n\
                     void *__hipRegisterFatBinary() { return 0; }\n";
const FLAGS: &str = "-O2 -nogpuinc -fgpu-rdc --offload-arch=gfx90a:xnack- --offload-arch=gfx1100";

/// Only gfx1100's code depends on `STEP`.
const CALLEE: &str = "#ifndef __gfx1100__\n#undef STEP\n#define STEP 7\n#endif\n\
                      __attribute__((device)) int step(int x) { return x + STEP; }\n";

fn program(toolchain: Toolchain) -> Project {
    let files = [
        ("caller.hip", CALLER),
        ("callee.hip", CALLEE),
        ("stubs.c", STUBS),
    ];
    let project = Project::with(&files).on(toolchain);
    project
        .sh(&format!(
            "cc -c stubs.c && $CLANG {FLAGS} -cuid=1 -c caller.hip"
        ))
        .ok();
    library(&project, 1);
    project
}

fn library(project: &Project, step: u32) {
    let compile = format!("$CLANG {FLAGS} -cuid=2 -DSTEP={step} -c callee.hip");
    project
        .sh(&format!("{compile} && ar rcsD libcallee.a callee.o"))
        .ok();
}

/// Links as the compiler does, and gives the targets whose device link ran.
#[track_caller]
fn link(project: &Project, inputs: &str) -> Vec<String> {
    let line = format!("$CLANG {FLAGS} -no-hip-rt stubs.o {inputs}");
    let plain = project.sh(&format!("{line} -o app && mv app plain")).ok();
    let ran = project
        .journalled(&format!("hipkiln cc {line} -o app && cmp app plain"))
        .ok();
    assert_eq!(ran.err, plain.err);
    let links = ran.ran("link").into_iter();
    links
        .filter_map(|job| Some(format!("gfx{}", job.strip_prefix("app gfx")?)))
        .collect()
}

#[test]
fn a_list_of_sources_is_checked() {
    let project = Project::with(&[("a.hip", ""), ("b.hip", ""), ("c.s", "")]);
    for (table, cure) in [
        ("sources = ['a.hip', 'b.hip']", "needs a `name`"),
        ("sources = []", "at least one source"),
        ("sources = ['a.hip', './a.hip']", "name it once"),
        ("sources = ['a.hip', 'c.s']", "give it one of its own"),
        (
            "sources = ['a.hip', 'd.hip']",
            "cannot read the source d.hip",
        ),
        (
            "sources = ['a.hip']\nsource = 'b.hip'",
            "one of `source`, `sources` and `generate`",
        ),
    ] {
        project.write("kiln.toml", format!("[[module]]\n{table}\n"));
        project
            .sh("hipkiln build -t host")
            .says(2, &["kiln.toml:", cure]);
    }
}

mod full {
    use super::*;

    #[test]
    fn the_device_link_is_a_cached_job_for_each_target() {
        for toolchain in Toolchain::all() {
            let project = program(toolchain);
            let objects = "--hip-link caller.o callee.o";
            assert_eq!(
                link(&project, objects),
                ["gfx1100", "gfx90a:xnack-"],
                "{toolchain:?}"
            );
            assert_eq!(link(&project, objects), [""; 0], "{toolchain:?}");

            // The driver finds this library itself, and a change in it counts for its own target only.
            let source = "-cuid=1 -x hip caller.hip -L. -lcallee";
            link(&project, source);
            library(&project, 2);
            assert_eq!(link(&project, source), ["gfx1100"], "{toolchain:?}");
            let stats = project.sh("hipkiln cache stats").ok().out;
            assert!(
                stats.contains("4 HIP compiles: 1 hit, 3 compiled in full"),
                "{stats}"
            );
        }
    }

    #[test]
    fn the_driver_does_not_generate_the_code_again() {
        for toolchain in Toolchain::all() {
            let project = program(toolchain);
            let line = format!("hipkiln cc $CLANG {FLAGS} -no-hip-rt --hip-link *.o -o app");
            project
                .sh(&format!("strace -fzo ../trace -e execve -s 999 {line}"))
                .ok();
            let is_lld = |call: &&str| {
                let program = call.split('"').nth(1).unwrap_or_default();
                call.contains("-plugin-opt=mcpu=gfx")
                    && program.ends_with("lld")
                    && (!program.contains("-linker/") || program.contains("/real/"))
            };
            assert_eq!(project.text("../trace").lines().filter(is_lld).count(), 2);
        }
    }

    #[test]
    fn a_missing_device_function_is_reported_by_the_compiler_itself() {
        let project = program(Toolchain::Clang19);
        let line = format!("$CLANG {FLAGS} -no-hip-rt --hip-link caller.o stubs.o -o app");
        let plain = project
            .sh(&line)
            .says(1, &["undefined hidden symbol: step(int)"]);
        let ours = project
            .sh(&format!("hipkiln cc {line}"))
            .says(1, &["symbol: step(int)"]);
        assert_eq!(
            ours.err.lines().count(),
            plain.err.lines().count(),
            "{}",
            ours.err
        );
        assert!(!project.path("app").exists());
    }

    #[test]
    fn the_sources_of_a_module_call_each_other() {
        let kernel = "#include <hip/hip_runtime.h>\n#define OWN 1\n__device__ float step(float);\n\
                  extern \"C\" __global__ void first(float *x) { *x = step(*x); }\n";
        let helper = "#ifdef OWN\n#error a macro has leaked\n#endif\n#include <hip/hip_runtime.h>\n\
                  __device__ float step(float x) { return sinf(x); }\n\
                  extern \"C\" __global__ void second() {}\n";
        let manifest = "[[module]]\nname = 'both'\nsources = ['a.hip', 'b.hip']\n";
        for (toolchain, targets) in [
            (Toolchain::Clang19, "gfx90a,sm_80,host"),
            (Toolchain::Clang23, "gfx90a"),
        ] {
            let files = [
                ("a.hip", kernel),
                ("b.hip", helper),
                ("kiln.toml", manifest),
            ];
            let project = Project::with(&files).on(toolchain);
            let check = |kernels: [&str; 2]| {
                for target in targets.split(',') {
                    assert_eq!(
                        project.kernels_in(format!("kernels/both/{target}.co")),
                        kernels
                    );
                }
            };
            project.build(&format!("-t {targets}"));
            check(["first", "second"]);
            assert!(project.build(&format!("-t {targets}")).all_cached());

            project.write("b.hip", helper.replace("second", "third"));
            let compiled = project.build(&format!("-t {targets}")).ran("compile");
            assert_eq!(compiled.len(), targets.split(',').count(), "{compiled:?}");
            check(["first", "third"]);
        }
    }
}
