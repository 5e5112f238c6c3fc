fn main() -> hipkiln_build::Result<()> {
    hipkiln_build::Build::new()
        .file("../saxpy/hip/saxpy.hip")
        .host(true)
        .compile("kernels")
}
