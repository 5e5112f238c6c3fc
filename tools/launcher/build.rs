//! Links the small libraries through which `hipkiln run` reaches clang wherever a build starts it.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const SOURCE: &str = "src/reach/intercept.c";

fn main() {
    println!("cargo:rerun-if-changed={SOURCE}");
    link("intercept.so", &["-Wl,-init,intercept", SOURCE]);
    link("empty-64.so", &["-xc", "/dev/null"]);
    link("empty-32.so", &["-m32", "-xc", "/dev/null"]);
}

fn link(name: &str, inputs: &[&str]) {
    let library = PathBuf::from(env::var_os("OUT_DIR").unwrap()).join(name);
    if env::var("CARGO_CFG_TARGET_ARCH").as_deref() != Ok("x86_64") {
        fs::write(library, "").expect("cannot write to OUT_DIR");
        return;
    }
    // It has no C library, so it must not get the flags that are meant for the project's other C.
    let mut compiler = Command::new(cc::Build::new().get_compiler().path());
    compiler.args(["-shared", "-fPIC", "-Os", "-s", "-Wl,-z,defs"]);
    compiler.args(["-nostdlib", "-ffreestanding", "-fno-stack-protector"]);
    compiler.args(inputs).arg("-o").arg(library);
    let has_succeeded = compiler.status().is_ok_and(|status| status.success());
    assert!(has_succeeded, "{compiler:?} has failed");
}
