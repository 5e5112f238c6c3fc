//! Installing hipkiln as its users do: from git, from the packaged crates, and from a release.

use hipkiln_tests::Project;
use serde_json::Value;

use super::site::{self, assert_works, offline, user};

/// Installs the command, and runs the example as a new crate that has these two dependencies.
fn assert_usable(project: &Project, from: &str, dependency: &str) {
    offline(
        project,
        &format!("cargo install --locked --root ../root {from} hipkiln-cli"),
    )
    .ok();
    assert_works(project, "../root/bin/hipkiln");

    let manifest = format!(
        "[package]\nname = 'saxpy'\nedition = '2024'\n\
         [dependencies]\nhipkiln = {dependency}\n[build-dependencies]\nhipkiln-build = {dependency}\n"
    );
    project.write("Cargo.toml", &manifest);
    let script = "cp -r \"$REPO\"/examples/saxpy/{build.rs,hip,src} .
                  HIPKILN_TARGETS=gfx90a HIPKILN_BACKEND=host cargo run --release";
    let ran = offline(project, script).ok();
    assert!(
        ran.out.ends_with("ends in [1999997.0, 1999999.0]\n"),
        "{}",
        ran.out
    );
    assert_eq!(ran.ran("compile"), ["saxpy gfx90a", "saxpy host"]);
}

#[test]
fn from_a_git_url() {
    let _site = site::enter();
    let project = user();
    let url = format!("file://{}/origin", site::folder().display());
    assert_usable(
        &project,
        &format!("--git '{url}'"),
        &format!("{{ git = '{url}' }}"),
    );
}

#[test]
fn from_the_packaged_crates() {
    let _site = site::enter();
    let project = user();
    // Among the vendored crates, they are found as a registry's would be.
    let publish = r#"set -e; packed=$PWD/../packed; cd "$SITE/origin"
        cargo package --offline --no-verify --target-dir "$packed" -p hipkiln $(printf -- '-p hipkiln-%s ' build cli engine io jobs launcher measure object ondemand tensile workloads)
        cd "../$NAME/vendor"
        for crate in "$packed"/package/*.crate; do
            tar -xf "$crate"; name=$(basename "$crate" .crate)
            test -s $name/LICENSE-MIT -a -s $name/LICENSE-APACHE
            echo "{\"files\": {}, \"package\": \"$(sha256sum <"$crate" | cut -c-64)\"}" >$name/.cargo-checksum.json
        done
        ls $NAME"#;
    let contents = project.sh(publish).ok().out;
    assert!(
        contents.contains("hip\n") && !contents.contains("tests\n"),
        "{contents}"
    );
    assert_usable(&project, "", concat!("'=", env!("CARGO_PKG_VERSION"), "'"));
}

#[test]
fn a_release_is_the_last_commit_whoever_packs_it() {
    site::release();
    let project = user();
    let script = "set -e; umask 077; git clone -q \"$SITE/origin\" .; echo stray >>Cargo.toml
                  tools/release; cd dist; sha256sum --check --quiet $NAME.tar.gz.sha256
                  diff -r . \"$SITE/dist\"; cut -c-64 $NAME.tar.gz.sha256";
    let sum = project
        .sh(script)
        .says(0, &["not committed are left out"])
        .out;
    let recipe = project.text("dist/spack_repo/hipkiln/packages/hipkiln/package.py");
    assert!(
        recipe.contains(&format!("sha256=\"{}\"", sum.lines().last().unwrap())),
        "{recipe}"
    );
    project
        .sh("\"$SITE/$NAME/tools/release\"")
        .says(1, &["is no git checkout"]);
}

#[test]
fn every_locked_crate_is_within_the_oldest_rust() {
    let project = user();
    let oldest = env!("CARGO_PKG_RUST_VERSION");
    assert!(
        offline(&project, "rustc --version")
            .ok()
            .out
            .starts_with(&format!("rustc {oldest}."))
    );

    // The other tests build the default features with it. This covers every other that a user can
    // choose. The benchmarks' peer is a feature of an unpublished crate, and needs a newer Rust.
    let read = |options: &str| -> Value {
        let command =
            format!("cd \"$REPO\"; cargo metadata --locked --offline --format-version 1 {options}");
        project.sh(&command).ok().json()
    };
    let mut features = Vec::new();
    for package in read("--no-deps")["packages"].as_array().unwrap() {
        let name = package["name"].as_str().unwrap();
        let all = package["features"].as_object().unwrap();
        if package["publish"].is_null() {
            features.extend(all.keys().map(|feature| format!("{name}/{feature}")));
        }
    }
    let metadata = read(&format!("--features {}", features.join(",")));
    assert!(
        metadata["packages"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["name"] == "hip-sys")
    );
    let minor = |version: &str| version.split('.').nth(1).unwrap().parse::<u32>().unwrap();
    for package in metadata["packages"].as_array().unwrap() {
        let name = &package["name"];
        let needs = package["rust_version"].as_str();
        assert!(
            needs.is_none_or(|needs| minor(needs) <= minor(oldest)),
            "{name} needs {needs:?}"
        );
        let published = package["source"].is_null() && package["publish"].is_null();
        assert!(
            !published || needs == Some(oldest),
            "{name} declares {needs:?}"
        );
    }
}
