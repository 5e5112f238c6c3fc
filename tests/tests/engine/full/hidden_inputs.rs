//! Inputs that no depfile lists, and outputs that are not what was asked for.

use hipkiln_tests::{CLANG, Project, bare, rocm};

const ASK: &str = "#if HAS\n#define NAME yes\n#else\n#define NAME no\n#endif";

#[test]
fn a_file_that_a_linker_option_names_with_separators_in_its_path() {
    let project = Project::with(&[
        ("k.hip", &bare("")),
        ("label=a,b/v.map", "aa { global: *; };"),
    ]);
    let map = project.path("label=a,b/v.map").display().to_string();
    let arguments = format!("k.hip -t gfx90a -- -nogpuinc -Xoffload-linker --version-script={map}");
    project.build(&arguments);
    assert!(project.build(&arguments).all_cached());
    project.edit_slyly("label=a,b/v.map", "aa", "zq");
    project.build(&arguments);
    assert!(project.text("kernels/k/gfx90a.co").contains("\0zq\0"));
}

#[test]
fn a_question_about_a_header_in_a_macro_on_the_command_line() {
    // With a `-U`, the macro stays among the flags that the driver is asked about.
    for flags in [
        "'-DHAS=__has_include(<o.h>)'",
        "-UHAS '-DHAS=__has_include(<o.h>)'",
    ] {
        let project = Project::with(&[("k.hip", &bare(ASK))]);
        let arguments = format!("k.hip -t gfx90a -- -nogpuinc -I. {flags}");
        project.build(&arguments);
        assert!(project.build(&arguments).all_cached());
        project.write("o.h", "");
        project.build(&arguments);
        assert_eq!(project.kernels_in("kernels/k/gfx90a.co"), ["yes"]);
    }
}

#[test]
fn a_file_that_assembly_includes_by_way_of_macros() {
    for code in [
        "#define ASM(...) asm(#__VA_ARGS__);\nASM(.incbin \"d.bin\")",
        "asm(\".inc\"\n\"bin \\\"d.bin\\\"\");",
    ] {
        let kernel = format!("__attribute__((device, used)) void f() {{\n{code}\n}}");
        let project = Project::with(&[("k.hip", &bare(&kernel))]);
        for content in ["version1", "version2"] {
            project.write("d.bin", content);
            project.build("k.hip -t gfx90a -- -nogpuinc");
            assert!(
                project.text("kernels/k/gfx90a.co").contains(content),
                "{code}"
            );
        }
    }
}

#[test]
fn a_link_to_a_header_that_is_read_once_becomes_a_copy() {
    let header = "#pragma once\n#ifdef NAME\n#undef NAME\n#define NAME twice\n#else\n#define NAME once\n#endif\n";
    let source = "#include \"a.h\"\n#include \"b.h\"\nextern \"C\" __global__ void NAME() {}\n";
    let project = Project::with(&[("k.hip", source), ("a.h", header)]);
    for (change, name) in [
        ("ln -s a.h b.h", "once"),
        ("rm b.h; cp a.h b.h; touch -d 2001-01-01 b.h", "twice"),
    ] {
        project.sh(change).ok();
        project.build("k.hip -t gfx90a -- -nogpuinc '-D__global__=__attribute__((global))'");
        project.build("k.hip -t host -o host");
        assert_eq!(project.kernels_in("kernels/k/gfx90a.co"), [name]);
        assert_eq!(project.kernels_in("host/k/host.co"), [name]);
    }
}

#[test]
fn a_debug_folder_that_the_user_names_is_not_taken_for_the_working_folder() {
    let project = Project::with(&[("one/k.hip", &bare("")), ("two/k.hip", &bare(""))]);
    let flags = format!(
        "-nogpuinc -g -fdebug-compilation-dir={}",
        project.path("one").display()
    );
    for checkout in ["one", "two"] {
        project
            .sh(&format!(
                "cd {checkout}; hipkiln build k.hip -t gfx90a -- {flags}"
            ))
            .ok();
    }
    let code = project.text("two/kernels/k/gfx90a.co");
    assert!(code.contains("work/one") && !code.contains("work/two"));
}

#[test]
fn a_header_whose_name_is_not_utf8_is_read_every_time() {
    let project = Project::default();
    let line = format!(
        "hipkiln cc {CLANG} -nogpuinc --offload-arch=gfx90a --cuda-device-only --no-gpu-bundle-output -MMD -c k.hip -o k.co"
    );
    project.write("rest", bare(""));
    project
        .sh("printf '#include \"caf\\351.h\"\\n' | cat - rest >k.hip")
        .ok();
    for name in ["aa", "bb"] {
        project
            .sh(&format!(
                "echo '#define NAME {name}' >$'caf\\351.h'; {line}"
            ))
            .says(0, &["not UTF-8"]);
        assert_eq!(project.kernels_in("k.co"), [name]);
        assert_eq!(project.read("k.d"), b"k.co: k.hip \\\n  caf\xe9.h\n");
    }
}

#[test]
fn only_a_code_object_for_the_target_is_delivered() {
    let project = Project::with(&[("k.hip", &bare("")), ("rdc.cfg", "-fgpu-rdc")]);
    let build = "hipkiln build k.hip -t gfx90a -- -nogpuinc";
    project
        .sh(&format!("{build} -fcuda-rdc"))
        .says(2, &["drop the flag `-fcuda-rdc`"]);
    for (flags, cause) in [
        ("--config=./rdc.cfg", "it is LLVM bitcode"),
        ("-Xclang -target-cpu -Xclang gfx908", "it is for gfx908"),
    ] {
        project.sh(build).ok();
        project
            .sh(&format!("{build} {flags}"))
            .says(1, &["not a code object for gfx90a", cause]);
        assert_eq!(
            project
                .sh("find kernels -type f ! -name .hipkiln-outputs")
                .out,
            ""
        );
    }
    for (fault, cause) in [
        (
            "WRONG_TARGET = ['gfx90a:xnack+']",
            "it is for gfx90a:xnack+",
        ),
        ("NO_ELF = [1]", ""),
    ] {
        let project = Project::stand_in(&format!("N = [1], {fault}"));
        project
            .sh("hipkiln build -t gfx90a")
            .says(1, &["not a code object for gfx90a", cause]);
    }
}

#[test]
fn files_of_flags_that_multiply_are_refused() {
    let project = Project::with(&[("k.hip", ""), ("15", "-DA")]);
    for level in 0..15 {
        project.write(level.to_string(), format!("@{} ", level + 1).repeat(8));
    }
    project.write("wide", "a ".repeat(20 << 20));
    for file in ["0", "wide"] {
        let line =
            format!("ulimit -v 2000000; timeout 100 hipkiln build k.hip -t gfx90a -- @{file}");
        project.sh(&line).says(2, &["the @files come to more than"]);
    }
}

#[test]
fn a_question_about_a_header_that_is_pasted_together() {
    let ask = format!(
        "#define GLUE(a, b) a##b\n{}",
        ASK.replace("HAS", "GLUE(__has_, include)(<o.h>)")
    );
    let project = Project::with(&[("k.hip", &bare(&ask))]);
    let arguments = "k.hip -t gfx90a -- -nogpuinc -I.";
    project.build(arguments);
    project.write("o.h", "");
    project.build(arguments);
    assert_eq!(project.kernels_in("kernels/k/gfx90a.co"), ["yes"]);
}

#[test]
fn the_machines_gpu_wherever_it_is_asked_for() {
    let project = Project::with(&[
        ("k.hip", "__attribute__((device, used)) int v;"),
        ("etc/x86_64-pc-linux-gnu.cfg", "--offload-arch=native"),
    ]);
    let tool = project.program("arch", "#!/bin/sh\ncat gpu\n");
    let line = format!("hipkiln cc {CLANG} -nogpuinc -nogpulib --amdgpu-arch-tool={tool} -c k.hip");
    for line in [
        format!("{line} --offload-arch=native,gfx90a"),
        format!("{line} --config-user-dir=$PWD/etc"),
        format!("CCC_OVERRIDE_OPTIONS='#+--offload-arch=native' {line}"),
    ] {
        for gpu in ["gfx942", "gfx1100"] {
            project
                .sh(&format!(
                    "echo {gpu} >gpu && {line} && grep -q amdhsa--{gpu} k.o"
                ))
                .ok();
        }
    }
}

#[test]
fn a_file_that_an_option_has_the_compiler_write() {
    let project = Project::with(&[("k.hip", &bare(""))]);
    let cc =
        format!("hipkiln cc {CLANG} -nogpulib --offload-arch=gfx90a --cuda-device-only -c k.hip");
    for (variable, flags) in [
        ("", "-Xclang -dependency-dot -Xclang side"),
        ("", "-Xclang -header-include-file -Xclang side"),
        ("", "-fproc-stat-report=side"),
        ("", "-Xoffload-linker --reproduce=side"),
        ("LLD_REPRODUCE=side", ""),
        ("CC_PRINT_OPTIONS=1 CC_PRINT_OPTIONS_FILE=side", ""),
    ] {
        for command in [&*cc, "hipkiln build k.hip -t gfx90a --"] {
            let line = format!("{variable} {command} -nogpuinc {flags}");
            project
                .sh(&format!("{line} && rm side && {line} && {line} && rm side"))
                .ok();
        }
    }
    let thin =
        format!("{cc} -nogpuinc -fgpu-rdc -Xclang -flto=thin -Xclang -fthin-link-bitcode=side");
    project
        .sh(&format!("{thin} && rm side && {thin} && rm side"))
        .ok();
}

#[test]
fn a_newer_rocm_that_appears_in_opt() {
    let project = Project::with(&[("k.hip", &bare("#include <which.h>"))]);
    let script = format!(
        "set -e; unset ROCM_PATH; mount -t tmpfs none /opt
         for minor in 1 2; do
             rocm=/opt/rocm-6.$minor.0; mkdir -p $rocm/{{bin,include,amdgcn}}
             ln -s {}/amdgcn/bitcode $rocm/amdgcn
             printf 'HIP_VERSION_MAJOR=6\\nHIP_VERSION_MINOR=%s\\nHIP_VERSION_PATCH=0\\n' $minor >$rocm/bin/.hipVersion
             echo \"#define NAME six_$minor\" >$rocm/include/which.h
             : >__clang_hip_runtime_wrapper.h
             hipkiln cc {CLANG} -I. --offload-arch=gfx90a --cuda-device-only --no-gpu-bundle-output -c k.hip -o $minor.co
         done",
        rocm().display()
    );
    project.write("script", &script);
    project
        .sh("unshare --map-root-user --mount bash script")
        .ok();
    assert_eq!(
        [project.kernels_in("1.co"), project.kernels_in("2.co")],
        [["six_1"], ["six_2"]]
    );
}

#[test]
fn another_build_of_an_image_whose_files_have_the_same_times() {
    let project = Project::with(&[
        ("k.hip", &bare("#include <config.h>")),
        ("../aa/config.h", "#define NAME aa\n"),
        ("../bb/config.h", "#define NAME bb\n"),
        ("../sdk/unused", ""),
    ]);
    let line = format!(
        "hipkiln cc {CLANG} -nogpuinc --offload-arch=gfx90a --cuda-device-only \
         --no-gpu-bundle-output -I{} -c k.hip -o k.co",
        project.path("../sdk").display()
    );
    for name in ["aa", "bb"] {
        let pack = format!("SOURCE_DATE_EPOCH=1000000000 mksquashfs ../{name} {name}.image -quiet");
        let mount = format!("mount -o loop,ro {name}.image ../sdk");
        project
            .sh(&format!(
                "{pack} && unshare --mount sh -c '{mount} && {line}'"
            ))
            .ok();
        assert_eq!(project.kernels_in("k.co"), [name]);
    }
}
