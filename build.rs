//! Compiles the workloads in `hip/`.

#[cfg(feature = "kernels")]
fn main() -> hipkiln_build::Result<()> {
    let sources = ["hip/ecal.hip", "hip/hamming.hip", "hip/scale_fit.hip"];
    hipkiln_build::Build::new()
        .files(sources)
        .host(true)
        .compile("kernels")
}

#[cfg(not(feature = "kernels"))]
fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}
