//! The compile of Tensile's helper kernels, in parts.

use hipkiln_tests::{Project, Ran};

const HEADER: &str = "#define __global__ __attribute__((global))
__attribute__((device)) inline float twice(float x) { return x + x; }
__attribute__((device)) float scale;
";

/// Three kernels, each long enough for a part of its own.
fn project(header: &str) -> Project {
    let mut source = "#include \"Kernels.h\"\n".to_owned();
    for name in ["first", "second", "third"] {
        source += &format!(
            "extern \"C\"\n__global__ void {name}(float *x)\n{{\n#ifndef STEP\n#define STEP {}\n\
             #endif\n  x[__LINE__] = twice(*x) * scale + STEP;\n  // {}\n}}\n",
            name.len(),
            "-".repeat((3 << 20) + 1000 * name.len())
        );
    }
    Project::with(&[("src/Kernels.h", header), ("src/Kernels.cpp", &source)])
}

fn compile(project: &Project, variables: &str) -> Ran {
    project.sh(&format!(
        "{variables} hipkiln run --tensile -- hipkiln serve-hook helpers -- $CLANG \
         --cuda-device-only -x hip -O3 -Xoffload-linker --build-id=sha1 --offload-arch=gfx90a:xnack- \
         --offload-arch=gfx942 src/Kernels.cpp -c -o Kernels.o"
    ))
}

#[test]
fn cached_parts_give_the_machine_code_of_the_whole() {
    let project = project(HEADER);
    compile(&project, "HIPKILN_VERIFY=1").says(0, &["helper kernels were built in"]);
    let cold = project.read("Kernels.o");
    assert!(compile(&project, "").ok().all_cached() && project.read("Kernels.o") == cold);

    let unbundle = "clang-offload-bundler-19 --unbundle --type=o --input=Kernels.o --output=k.co \
        --targets=hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-; readelf -W --dyn-syms k.co; ls";
    let listed = project.sh(unbundle).ok().out;
    for name in [" first.kd\n", " second.kd\n", " third.kd\n", " scale\n"] {
        assert_eq!(listed.matches(name).count(), 1, "{listed}");
    }
    assert!(!listed.contains("Kernels.parts"), "{listed}");
}

#[test]
fn kernels_that_share_a_function_are_compiled_whole() {
    let project = project(&HEADER.replace("inline", "__attribute__((noinline)) inline"));
    compile(&project, "").says(0, &["built whole, as the kernels share _Z5twicef"]);
    assert!(project.path("Kernels.o").exists());
}
