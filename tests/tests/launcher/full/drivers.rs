//! Both offload drivers, and every shape of line: clang 19 has the old driver, and clang 23 the new.

use hipkiln_tests::{Project, Toolchain, kernel};

const TWO_TARGETS: &str = "-O2 --offload-arch=gfx90a:xnack- --offload-arch=gfx1100";

/// clang searches `ROCM_PATH` last, so without this a HIP in `/usr/include` would win.
const OWN_HIP: &str = "-isystem $ROCM_PATH/include";

/// A source without HIP's headers, which defines a device variable by this name.
fn variable(name: &str) -> String {
    format!("__attribute__((device, used)) int {name} = 1;\n")
}

#[test]
fn a_failed_link_is_reported_by_the_compiler_itself() {
    for toolchain in Toolchain::all() {
        let project = Project::with(&[("a.hip", &variable("a"))]).on(toolchain);
        let line = "hipkiln cc $CLANG -nogpuinc -no-hip-rt --offload-arch=gfx90a a.hip -o app";
        let ran = project.sh(line).says(1, &["linker command failed"]);
        assert_eq!(
            ran.err.matches("undefined reference to `main'").count(),
            1,
            "{}",
            ran.err
        );
        assert!(!project.path("app").exists());
    }
}

#[test]
fn every_summary_says_what_became_of_each_compile() {
    let project = Project::with(&[("k.hip", &variable("k")), ("bad.hip", "?"), ("c.cpp", "")]);
    let hip = "$CLANG -nogpuinc --offload-arch=gfx90a -c";
    let lines = [
        "k.hip",
        "k.hip",
        "bad.hip",
        "k.hip -save-temps",
        "k.hip -save-temps=obj",
    ];
    let lines = lines
        .map(|line| format!("hipkiln cc {hip} {line}\n"))
        .concat();
    project.write("script", format!("{lines}hipkiln cc $CLANG -c c.cpp\n"));
    let summary =
        "5 HIP compiles: 1 hit, 1 compiled in full, 1 failed, 2 passed through (-save-temps)";
    let ran = project.sh("hipkiln run -- sh script").ok();
    assert!(
        ran.err.ends_with(&format!("hipkiln: {summary}\n")),
        "{}",
        ran.err
    );
    assert_eq!(
        (
            &ran.report["compiles"]["passed"]["-save-temps"],
            &ran.report["bypassed"]
        ),
        (&2.into(), &0.into())
    );
    for line in [
        "hipkiln run --report saved -- true; hipkiln cache stats",
        "hipkiln report kept",
    ] {
        project.write("kept", ran.report.to_string());
        assert!(project.sh(line).ok().out.contains(summary), "{line}");
    }
}

#[test]
fn a_run_points_out_a_compile_that_bypassed_the_launcher() {
    let project = Project::default();
    project.write("heavy.hip", kernel("", "k"));
    let alone =
        project.sh("hipkiln run --intercept=false -- $CLANG --offload-arch=gfx90a -c heavy.hip");
    assert_eq!(
        alone.says(0, &["did not go through the launcher"]).report["bypassed"],
        1
    );
}

#[test]
fn doctor_tries_the_launcher() {
    for toolchain in Toolchain::all() {
        let said = Project::default()
            .on(toolchain)
            .sh("hipkiln doctor -t gfx90a")
            .ok()
            .out;
        assert!(
            said.contains("`hipkiln cc` takes this compiler's lines"),
            "{said}"
        );
    }
    let mut project = Project::default();
    let script = "#!/bin/sh\ncase \"$*\" in *device-only*) ;; *nogpulib*) set -- \"$@\" -save-temps;; esac\nexec $CLANG \"$@\"\n";
    let wrapper = project.program("../clang++", script);
    project.env.insert("HIPKILN_CLANG", wrapper);
    let said = project.sh("hipkiln doctor -t gfx90a").ok().out;
    assert!(
        said.contains("would pass this compiler's lines through"),
        "{said}"
    );
}

#[test]
fn the_value_of_an_option_is_never_taken_for_a_source() {
    let project = Project::with(&[("k.cpp", &variable("k"))]);
    for option in [
        "-resource-dir $($CLANG -print-resource-dir)",
        "-B /usr/bin",
        "--param ssp-buffer-size=4",
        "-L .",
        "--include /dev/null",
    ] {
        let line =
            format!("hipkiln cc $CLANG -nogpuinc -x hip --offload-arch=gfx90a -c k.cpp {option}");
        project.sh(&line).ok();
        assert!(project.journalled(&line).ok().all_cached(), "{option}");
    }
}

#[test]
fn the_working_folder_is_in_the_object_only_as_clang_would_put_it() {
    let project = Project::with(&[("real/k.hip", &variable("k"))]);
    let real = project.path("real").display().to_string();
    let line = "hipkiln cc $CLANG -nogpuinc --offload-arch=gfx90a -cuid=1 -g -c";
    project.sh("ln -s real link; mkdir one two").ok();
    for (script, is_there) in [
        (format!("cd real; {line} k.hip"), true),
        (
            format!("cd link; {line} k.hip -ffile-prefix-map=$PWD=."),
            false,
        ),
        (format!("cd link; PWD=/proc/self/cwd {line} k.hip"), false),
    ] {
        project.sh(&script).ok();
        assert_eq!(
            project.text("real/k.o").contains(&real),
            is_there,
            "{script}"
        );
    }
    let from = |folder| format!("cd {folder}; {line} {real}/k.hip -fdebug-compilation-dir=.");
    project.sh(&from("one")).ok();
    assert!(project.journalled(&from("two")).ok().all_cached());
}

#[test]
fn the_compilers_own_object_comes_of_a_job_for_each_pass() {
    for toolchain in Toolchain::all() {
        let project = Project::default().on(toolchain);
        let line = |name| {
            format!("$CLANG {TWO_TARGETS} -DOWN_NAME={name} -cuid={name} {OWN_HIP} -c {name}.hip")
        };
        for (name, headers, precompiled) in [("a", 0, 0), ("b", 0, 0), ("c", 6, 3)] {
            project.write(format!("{name}.hip"), kernel("", name));
            let ran = project
                .journalled(&format!("hipkiln cc {}", line(name)))
                .ok();
            let passes =
                ["gfx1100", "gfx90a:xnack-", "host"].map(|target| format!("{name} {target}"));
            assert_eq!(ran.ran("compile"), passes, "{toolchain:?}");
            let found = (ran.ran("pch").len(), ran.precompiled(), &*ran.err);
            assert_eq!(found, (headers, precompiled, ""), "{toolchain:?}");
        }
        project
            .sh(&format!("{} -o plain.o; cmp c.o plain.o", line("c")))
            .ok();
        let again = project
            .journalled(&format!("HIPKILN_VERIFY=1 hipkiln cc {}", line("c")))
            .ok();
        assert_eq!(
            (again.ran("compile").len(), again.ran("verify").len()),
            // Each job is verified, and then the whole line in the driver's order.
            (0, 8),
            "{toolchain:?}"
        );
        let more = project.journalled(&format!("hipkiln cc {} --offload-arch=gfx942", line("c")));
        assert_eq!(more.ok().ran("compile"), ["c gfx942"], "{toolchain:?}");
    }
}

#[test]
fn every_shape_of_line_gives_the_compilers_own_files() {
    let stubs = "void __hipRegisterVar() {} void __hipUnregisterFatBinary() {}\n\
                 void *__hipRegisterFatBinary() { return 0; }\nint main() {}\n";
    for toolchain in Toolchain::all() {
        let a = variable("a");
        let b = variable("b");
        let project =
            Project::with(&[("a.hip", &a), ("b.hip", &b), ("main.c", stubs)]).on(toolchain);
        project.sh("cc -c main.c && ar rcs libmain.a main.o").ok();
        for (number, (arguments, files, passes)) in [
            ("-c a.hip b.hip", "a.o b.o", 6),
            (
                "a.hip b.hip main.o -no-hip-rt -Wl,-zmuldefs -o app",
                "app",
                6,
            ),
            ("a.hip main.o -no-hip-rt", "a.out", 3),
            (
                "a.hip --emit-static-lib -o lib.a; ar p lib.a >members",
                "members",
                3,
            ),
            ("-c a.hip --cuda-host-only", "a.o", 1),
            ("-c a.hip --cuda-device-only -o a.hipfb", "a.hipfb", 2),
            ("-c a.hip -fgpu-rdc", "a.o", 3),
            ("a.hip -L. -lmain -no-hip-rt -o app", "app", 3),
            ("-c a.hip --cuda-host-only -emit-llvm -o a.bc", "a.bc", 1),
            // The value of an option is no source, even if it looks like one.
            ("-x hip -dumpdir b.hip -c a.hip -o a.o", "a.o", 3),
        ]
        .into_iter()
        .enumerate()
        {
            let line = format!("$CLANG -nogpuinc -cuid=unit{number} {TWO_TARGETS} {arguments}");
            // Two sources cannot have one id, and the derived ids are hipkiln's own.
            let line = if passes == 6 {
                line.replace("-cuid=unit", "-fuse-cuid=none -DN")
            } else {
                line
            };
            let plain = project
                .sh(&format!(
                    "set -e; {line}; cat {files} >../plain; rm {files}"
                ))
                .ok();
            for expected in [passes, 0] {
                let script =
                    format!("set -e; hipkiln cc {line}; cat {files} | cmp - ../plain; rm {files}");
                let ours = project.journalled(&script).ok();
                let found = (ours.ran("compile").len(), &ours.err);
                assert_eq!(found, (expected, &plain.err), "{toolchain:?}: {arguments}");
            }
        }
    }
}

#[test]
fn include_folders_that_a_header_never_meets_do_not_keep_it_from_being_shared() {
    for toolchain in Toolchain::all() {
        let project = Project::default().on(toolchain);
        let compile = |name: &str, flags: &str| {
            project.write(
                format!("{name}.hip"),
                kernel("#include <own.h>", "OWN_NAME"),
            );
            let line = format!(
                "$CLANG -O2 --offload-arch=gfx90a --cuda-device-only --no-gpu-bundle-output -fuse-cuid=none \
                 -I{name} {flags} {OWN_HIP} -c {name}.hip"
            );
            let ran = project
                .journalled(&format!("hipkiln cc {line} -o {name}.co"))
                .ok();
            project
                .sh(&format!("{line} -o plain && cmp plain {name}.co"))
                .ok();
            (
                ran.ran("pch").len(),
                ran.precompiled(),
                project.kernels_in(format!("{name}.co")).concat(),
            )
        };
        for name in ["a", "b", "c", "d"] {
            project.write(
                format!("{name}/own.h"),
                format!("#ifndef OWN_NAME\n#define OWN_NAME {name}\n#endif\n"),
            );
        }
        assert_eq!(compile("a", ""), (0, 0, "a".into()));
        assert_eq!(compile("a", "-DA_EXPORTS"), (0, 0, "a".into()));
        assert_eq!(compile("b", "-DB_EXPORTS"), (2, 1, "b".into()));
        assert_eq!(
            compile("c", &format!("-isystem {}", project.path("a").display())),
            (0, 1, "c".into())
        );

        // A folder that stands in for one of the header's own files must get its way.
        project.write(
            "d/cmath",
            "#define OWN_NAME shadowed\n#include_next <cmath>\n",
        );
        assert_eq!(compile("d", ""), (0, 0, "shadowed".into()), "{toolchain:?}");
        project.sh("cp d/cmath c").ok();
        assert_eq!(compile("c", "").2, "shadowed", "{toolchain:?}");
    }
}

#[test]
fn assembly_for_the_newest_triple_is_cached() {
    let project = Project::with(&[("a.s", "s_nop 1\n")]).on(Toolchain::Clang23);
    let line = "$CLANG -x assembler -target amdgpu9.42-amd-amdhsa -mcpu=gfx942 -c a.s";
    project
        .sh(&format!("{line} -o plain; hipkiln cc {line} -o ours"))
        .ok();
    assert!(
        project
            .journalled(&format!("hipkiln cc {line} -o ours && cmp plain ours"))
            .ok()
            .all_cached()
    );
}
