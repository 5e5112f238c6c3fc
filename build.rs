//! Compiles the workloads in `hip/`.

#[cfg(feature = "kernels")]
fn main() -> hipkiln_build::Result<()> {
    hipkiln_build::Build::new().file("hip/ecal.hip").host(true).compile("kernels")
}

#[cfg(not(feature = "kernels"))]
fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}
