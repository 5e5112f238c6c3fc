//! Compiles the library that lives in a program with deferred kernels, and the object that carries it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Copies with one name stand in for each other, so it has the version of the formats.
const LIBRARY: &str = "libhipkiln-on-demand.so.1";
const PARTS: [&str; 9] = [
    "bundle", "calls", "engine", "hooks", "modules", "parts", "process", "record", "units",
];

fn main() {
    println!("cargo:rerun-if-changed=runtime");
    println!("cargo:rustc-env=LIBRARY_NAME={LIBRARY}");
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    if env::var("CARGO_CFG_TARGET_ARCH").as_deref() != Ok("x86_64") {
        for name in [LIBRARY, "start.o"] {
            fs::write(out.join(name), "").expect("cannot write to OUT_DIR");
        }
        return;
    }
    let runtime = env::current_dir().unwrap().join("runtime");
    // Linked with nothing, it asks for no version of the C library, and runs with any.
    let mut library = compiler(&out);
    library.args(["-shared", "-nostdlib", "-s", "-o", LIBRARY]);
    library.arg(format!(
        "-Wl,-soname,{LIBRARY},-z,nodelete,-z,noseparate-code"
    ));
    library.args(PARTS.map(|name| runtime.join(format!("{name}.c"))));
    finish(library);

    let mut start = compiler(&out);
    start.arg(format!("-DLIBRARY_NAME=\"{LIBRARY}\""));
    // With its local symbols, a linker's message would name this source in the place of the user's.
    start.args(["-r", "-nostdlib", "-Wl,-x", "-o", "start.o"]);
    start.arg(runtime.join("start.c"));
    finish(start);
}

/// Users' programs hold this code, so it must not get the flags that are meant for hipkiln's own C.
fn compiler(out: &Path) -> Command {
    let mut compiler = Command::new(cc::Build::new().get_compiler().path());
    compiler.args(["-std=gnu11", "-O2", "-fPIC", "-fvisibility=hidden"]);
    compiler.args(["-Wall", "-fno-stack-protector", "-U_FORTIFY_SOURCE"]);
    compiler.current_dir(out);
    compiler
}

fn finish(mut compiler: Command) {
    let has_succeeded = compiler.status().is_ok_and(|status| status.success());
    assert!(has_succeeded, "{compiler:?} has failed");
}
