fn main() -> hipkiln_build::Result<()> {
    hipkiln_build::Build::new()
        .file("hip/layer.hip")
        .instantiate("rmsnorm", ["__half"])
        .instantiate("matmul", ["__half"])
        .instantiate("softmax", ["__half"])
        .bindings(true)
        .host(true)
        .compile("kernels")
}
