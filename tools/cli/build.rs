//! Links the small library through which `hipkiln run` reaches clang wherever a build starts it.

use std::path::PathBuf;
use std::{env, fs};

const SOURCE: &str = "src/run/intercept.c";

fn main() {
    println!("cargo:rerun-if-changed={SOURCE}");
    let library = PathBuf::from(env::var_os("OUT_DIR").unwrap()).join("intercept.so");
    let is = |name: &str, value: &str| env::var(name).is_ok_and(|set| set == value);
    if !is("CARGO_CFG_TARGET_ARCH", "x86_64") {
        return fs::write(library, "").expect("cannot write to OUT_DIR");
    }
    // It has no C library, so it must not get the flags that are meant for the project's other C.
    let mut compiler = std::process::Command::new(cc::Build::new().get_compiler().path());
    compiler.args(["-shared", "-fPIC", "-Os", "-s", "-nostdlib", "-ffreestanding"]);
    compiler.args(["-fno-stack-protector", "-Wl,-z,defs", SOURCE, "-o"]).arg(library);
    assert!(compiler.status().is_ok_and(|status| status.success()), "{compiler:?} has failed");
}
