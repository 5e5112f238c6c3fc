//! A build script for `kiln.toml`. A test's package runs it, rather than compile hipkiln again.

fn main() -> hipkiln_build::Result<()> {
    hipkiln_build::Build::new()
        .manifest("kiln.toml")
        .compile("kernels")
}
