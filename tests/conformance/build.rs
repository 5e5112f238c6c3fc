//! Compiles the suite's kernels.

fn main() -> hipkiln_build::Result<()> {
    hipkiln_build::Build::new()
        .file("../../examples/saxpy/hip/saxpy.hip")
        .file("hip/basic.hip")
        .file("hip/blocks.hip")
        .file("hip/functions.hip")
        .file("hip/gate.hip")
        .file("hip/globals.hip")
        .file("hip/groups.hip")
        .file("hip/halves.hip")
        .file("hip/masks.hip")
        .file("hip/maths.hip")
        .manifest("cuda/kiln.toml")
        .host(true)
        .compile("conformance")?;
    hipkiln_build::Build::new()
        .file("hip/typed.hip")
        .instantiate("scale", ["float, 2", "float, 3", "long, 2"])
        .instantiate("slow_sum", ["unsigned", "unsigned long"])
        .instantiate("widen", ["__half", "__hip_bfloat16"])
        .bindings(true)
        .host(true)
        .compile("typed")?;
    hipkiln_build::Build::new()
        .files(["../../examples/saxpy/hip/saxpy.hip", "hip/chain.hip"])
        .bindings(true)
        .host(true)
        .compile("timed")?;
    hipkiln_build::Build::new()
        .file_for("host", "host/amdgcn.hip")
        .host(true)
        .compile("amdgcn")?;
    hipkiln_build::Build::new()
        .file_for("host", "host/lockstep.hip")
        .host(true)
        .compile("lockstep")?;
    hipkiln_build::Build::new()
        .file_for("host", "hip/mistakes.hip")
        .check_host(true)
        .host(true)
        .compile("mistakes")
}
