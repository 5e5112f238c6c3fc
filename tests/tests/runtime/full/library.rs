//! A library that is too large to embed.

use std::fs;

use hipkiln_tests::{command, repo};

use crate::{fails, mock, passes};

#[test]
fn a_library_in_a_folder_moves_with_its_program_and_is_never_another_builds() {
    let (package, example) = (mock::folder().join("large"), repo().join("examples/saxpy"));
    let copy = |file: &str, change: &dyn Fn(String) -> String| {
        fs::create_dir_all(package.join(file).parent().unwrap()).unwrap();
        let text = change(fs::read_to_string(example.join(file)).unwrap());
        fs::write(package.join(file), text).unwrap();
    };
    let root = repo().to_str().unwrap();
    copy("Cargo.toml", &|text| {
        text.replace("../..", root).replace("saxpy", "large") + "[workspace]"
    });
    copy("build.rs", &|text| {
        text.replace(".compile", ".embed_limit(100).compile")
    });
    copy("src/main.rs", &|text| text);
    fs::copy(repo().join("Cargo.lock"), package.join("Cargo.lock")).unwrap();

    let installed = tempfile::tempdir().unwrap();
    let install = |name: &str, sum: &str| {
        copy("hip/saxpy.hip", &|text| text.replace("+ y[i]", sum));
        let mut build = mock::cargo();
        let log = passes(
            build.current_dir(&package).args(["build", "--offline"]),
            &["over the 100"],
        );
        let folder = log
            .split("loads it from ")
            .nth(1)
            .unwrap()
            .split(": ")
            .next()
            .unwrap();
        fs::copy(
            mock::folder().join("debug/large"),
            installed.path().join(name),
        )
        .unwrap();
        passes(
            command("mv")
                .arg(folder)
                .arg(installed.path().join(format!("{name}.moved"))),
            &[],
        );
    };
    install("old", "+ y[i]");
    install("new", "- y[i]");

    let run = |name: &str| {
        let mut run = command(installed.path().join(name));
        run.env("HIPKILN_BACKEND", "host");
        run
    };
    fails(&mut run("new"), &["kernels.kernels beside the executable"]);
    fs::rename(
        installed.path().join("new.moved"),
        installed.path().join("kernels.kernels"),
    )
    .unwrap();
    passes(&mut run("new"), &["[1999995.0, 1999997.0]"]);
    fails(&mut run("old"), &["install this build's"]);

    let shelf = |folder: &str| {
        fs::read_dir(installed.path().join(folder))
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path()
    };
    let mut other = fs::read(shelf("old.moved")).unwrap();
    other.resize(
        fs::metadata(shelf("kernels.kernels")).unwrap().len() as usize,
        0,
    );
    fs::write(shelf("kernels.kernels"), other).unwrap();
    fails(&mut run("new"), &["is not what the build wrote"]);

    // The device has the right target, but its runtime could not load the code.
    copy("build.rs", &|text| {
        text.replace(".compile", ".flag(\"-O0\").compile")
    });
    let mut build = mock::cargo();
    passes(
        build
            .current_dir(&package)
            .args(["build", "--offline"])
            .env("HIPKILN_TARGETS", "gfx90a"),
        &[],
    );
    let said = fails(
        &mut mock::Runtime::Hip52.run("large", "gfx90a"),
        &["not optimised", "HIPKILN_BACKEND=host"],
    );
    assert!(
        !said.contains("module `saxpy`"),
        "the device was chosen: {said}"
    );
}
