//! A crate with prebuilt kernels, from `cargo package` to a launch by one who has only Rust.

use std::path::Path;

use hipkiln_tests::mock::{Runtime, host_twins, on_mock};
use hipkiln_tests::{Project, repo, saxpy, user_crates};

const MANIFEST: &str = "[package]\nname = 'shipped'\nversion = '1.0.0'\nedition = '2024'\n\
    [dependencies]\nhipkiln = { version = '0.1', default-features = false }\n\
    [build-dependencies]\nhipkiln-build = { version = '0.1', default-features = false }\n";

const SCRIPT: &str = r#"fn main() -> hipkiln_build::Result<()> {
    let mut build = hipkiln_build::Build::new();
    build.file("hip/saxpy.hip").file_for("gfx1100", "hip/special.hip");
    build.bindings(true).host(true).prebuilt("prebuilt").compile("kernels")
}"#;

const LIBRARY: &str = r#"pub use hipkiln;
hipkiln::include_bindings!("kernels");"#;

const PROGRAM_MANIFEST: &str = "[package]\nname = 'program'\nedition = '2024'\n\
    [dependencies]\nshipped.path = '../shipped-1.0.0'\n";

const PROGRAM: &str = r#"use shipped::hipkiln::{Device, Grid, Result};
fn main() -> Result<()> {
    let device = Device::best(&shipped::LIBRARY)?;
    let kernels = shipped::saxpy::load(&device)?;
    let x = device.upload(&[1.0, 2.0, 3.0])?;
    let mut y = device.upload(&[10.0; 3])?;
    unsafe { kernels.saxpy(&device.stream()?, Grid::elements(3), 2.0, &x, &mut y, 3)? };
    println!("{:?} by {}", y.to_vec()?, kernels.target());
    match shipped::special::load(&device) {
        Ok(special) => println!("special by {}", special.target()),
        Err(error) => println!("{error}"),
    }
    Ok(())
}"#;

/// A project in which `. $ONLY_RUST` leaves nothing on `PATH` but cargo, rustc and a linker.
fn project() -> Project {
    let root = repo().display();
    let patch = format!(
        "[patch.crates-io]\nhipkiln.path = '{root}'\nhipkiln-build.path = '{root}/tools/build'\n"
    );
    let mut project = Project::with(&[
        (".cargo/config.toml", &patch),
        ("shipped/Cargo.toml", MANIFEST),
        ("shipped/build.rs", SCRIPT),
        ("shipped/src/lib.rs", LIBRARY),
        (
            "shipped/hip/special.hip",
            "__attribute__((global)) void k() {}",
        ),
        ("program/Cargo.toml", PROGRAM_MANIFEST),
        ("program/src/main.rs", PROGRAM),
    ])
    .with_cargo();
    project.write("shipped/hip/saxpy.hip", std::fs::read(saxpy()).unwrap());

    // The folder is kept between runs, so that Cargo sees the same linker.
    let kept = user_crates().join("only-rust");
    project.set_path("KEPT", &kept);
    project.set_path("RUST", Path::new(env!("CARGO")).parent().unwrap());
    project.program("link-gcc", "#!/bin/sh\nPATH=/usr/bin exec gcc \"$@\"\n");
    let prepare = "set -e; cp Cargo.lock shipped; mv Cargo.lock program; mkdir -p $KEPT/bin
                   mv link-gcc $KEPT/bin; ln -sf $RUST/{cargo,rustc} $KEPT/bin";
    project.sh(prepare).ok();
    let only_rust = "unset ROCM_PATH HIPKILN_CLANG HIPKILN_CACHE
                     export PATH=$KEPT/bin CARGO_TARGET_DIR=$KEPT RUSTFLAGS=-Clinker=$KEPT/bin/link-gcc";
    project.write("../only-rust", only_rust);
    project.set_path("ONLY_RUST", "../only-rust");
    project
}

#[test]
fn a_packaged_crate_is_built_with_only_rust_and_launches() {
    let project = project();
    let prebuild = "set -e; cd shipped; cargo clean -p shipped
        HIPKILN_PREBUILD=1 HIPKILN_TARGETS=rocm cargo build --features hipkiln-build/bindings
        cp $(ls -t $CARGO_TARGET_DIR/debug/build/shipped-*/out/kernels/saxpy/host.co | head -1) ..";
    project.sh(prebuild).ok();

    let package = "cd shipped; . $ONLY_RUST; cargo clean -p shipped; cargo package";
    project.sh(package).ok();
    let unpack = "tar -xf $KEPT/package/shipped-1.0.0.crate";
    project.sh(unpack).ok();
    let build = |settings: &str| {
        project.sh(&format!(
            "cd program; . $ONLY_RUST; cargo clean -p shipped -p program; {settings} cargo build"
        ))
    };
    build("HIPKILN_TARGETS=sm_90").says(101, &["names sm_90", "[build-dependencies]"]);
    build("").ok();

    std::fs::copy(host_twins(), project.path("twins.so")).unwrap();
    let on_gpu = |gpu: &str| {
        let start = on_mock(Runtime::Hip72);
        let ran = project.sh(&format!(
            "export GPUS={gpu} MOCK_GPU_HOST_MODULES=$PWD/host.co
             {start} $KEPT/debug/program"
        ));
        assert!(project.take("launches").contains("saxpy"), "{}", ran.text());
        ran.ok()
    };
    on_gpu("gfx90a").shows(&["[12.0, 14.0, 16.0] by gfx90a\n", "only for gfx1100"]);
    on_gpu("gfx1100").shows(&[
        "[12.0, 14.0, 16.0] by gfx11-generic\n",
        "special by gfx1100\n",
    ]);
    let on_host = project.sh("HIPKILN_BACKEND=host $KEPT/debug/program").ok();
    on_host.shows(&["[12.0, 14.0, 16.0] by host\n"]);

    project.write("shipped/hip/special.hip", "");
    project
        .sh(package)
        .says(101, &["hip/special.hip has changed", "must pack"]);
}
