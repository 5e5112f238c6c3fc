//! A build script for `kiln.toml`. A test's package runs it, rather than compile hipkiln again.
//!
//! Each argument calls a further method: `bindings`, `host`, `prebuilt`, or else `flag`.

fn main() -> hipkiln_build::Result<()> {
    let mut build = hipkiln_build::Build::new();
    for argument in std::env::args().skip(1) {
        match argument.as_str() {
            "bindings" => build.bindings(true),
            "host" => build.host(true),
            "prebuilt" => build.prebuilt("prebuilt"),
            flag => build.flag(flag),
        };
    }
    build.manifest("kiln.toml").compile("kernels")
}
