//! Sources and built files that the tests of several parts use.

use std::path::{Path, PathBuf};

use crate::project::Project;
use crate::ran::Run;
use crate::tools::{CLANG, repo, rocm};

/// A source for a whole HIP compile that needs none of HIP's headers.
pub const DEVICE_VARIABLE: &str =
    "extern \"C\" int hipLaunchKernel(...);\n__attribute__((device, used)) int variable = 1;\n";

/// A source with HIP's real headers, whose kernel is called whatever `name` expands to.
pub fn kernel(before: &str, name: &str) -> String {
    format!(
        "#include <hip/hip_runtime.h>\n{before}\n\
         extern \"C\" __global__ void {name}(float *x) {{ x[threadIdx.x] = sinf(x[0]); }}\n"
    )
}

/// A source whose kernel is called whatever `NAME` expands to. Without HIP's headers a compile
/// takes a twentieth of the time.
pub fn bare(before: &str) -> String {
    format!("{before}\nextern \"C\" __attribute__((global)) void NAME() {{}}\n")
}

/// The kernel of the example `saxpy`.
pub fn saxpy() -> PathBuf {
    repo().join("examples/saxpy/hip/saxpy.hip")
}

/// Runs clang as hipcc does, with none of hipkiln's settings, and gives the path of `output`.
#[track_caller]
pub fn compile_as_hipcc(project: &Project, flags: &str, source: &Path, output: &str) -> PathBuf {
    let mut clang = project.command(CLANG);
    clang.args("-x hip -O3 -fPIC -mcode-object-version=4 -c".split(' '));
    clang.arg("-isystem").arg(rocm().join("include"));
    clang.arg(format!("--rocm-path={}", rocm().display()));
    clang.args(flags.split(' '));
    clang.arg(source).args(["-o", output]).run().ok();
    project.path(output)
}

/// A bundle of saxpy for gfx90a, after entries that this release cannot know. LLVM's bundler
/// refuses to write such ids, so a sound bundle is edited.
pub fn bundle_with_unknown_ids(project: &Project) -> PathBuf {
    let flags = "--cuda-device-only --no-gpu-bundle-output --offload-arch=gfx90a";
    compile_as_hipcc(project, flags, &saxpy(), "code");
    let code = project.read("code");
    let ids = ["gfx1400", "gfx1400:xnack+", "gfx9-generic", "gfx90a"];
    let mut entries = ids.map(|id| (id.parse().unwrap(), &b"junk"[..]));
    entries[3].1 = &code;
    let mut bytes = hipkiln_object::bundle::write(&entries);
    for (old, new) in [
        ("gfx1400:xnack+", "gfx1400-future"),
        (
            "amdgcn-amd-amdhsa--gfx9-generic",
            "spirv64-amd-amdhsa--amdgcnspirv",
        ),
    ] {
        let mut places = bytes.windows(old.len());
        let at = places.position(|text| text == old.as_bytes()).unwrap();
        bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
    }
    project.write("bundle", bytes);
    project.path("bundle")
}
