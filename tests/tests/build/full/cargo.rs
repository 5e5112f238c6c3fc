//! A user's crate, whose build script uses `hipkiln-build`, under the real cargo.

use hipkiln_tests::{Project, kernel};

const SCRIPT: &str = r#"fn main() -> hipkiln_build::Result<()> {
    let mut build = hipkiln_build::Build::new();
    build.manifest("kiln.toml").include("inc").host(true).compile("kernels")
}"#;

const MAIN: &str = r#"static KERNELS: hipkiln::Library = hipkiln::include_library!("kernels");
fn main() {
    let device = hipkiln::Device::open(hipkiln::Backend::Host, 0).unwrap();
    let targets: Vec<String> = KERNELS.targets().unwrap().iter().map(|t| t.to_string()).collect();
    let names: Vec<String> = device.load(&KERNELS, "k").unwrap().kernels().map(Into::into).collect();
    println!("{} for {}", names.join(" "), targets.join(" "));
}"#;

#[test]
fn a_build_script_reruns_just_when_it_must() {
    let mut project = Project::user_crate(
        "user",
        &[
            ("build.rs", SCRIPT),
            ("src/main.rs", MAIN),
            ("kiln.toml", "[[module]]\nsource = 'hip/k.hip'\n"),
            (
                "hip/k.hip",
                &kernel("#include \"n.h\"\n#warning mind this", "NAME"),
            ),
            ("inc/n.h", "#define NAME first"),
        ],
    );
    project.set_path("XDG_CACHE_HOME", "../user-cache");
    project.env.remove("HIPKILN_CACHE");

    let run = |project: &Project, settings: &str| {
        project.sh(&format!("{settings} cargo run --offline")).ok()
    };

    // No ROCm and no clang: naming ones that do not exist shows that they are not looked at.
    let alone = run(&project, "ROCM_PATH=/none HIPKILN_CLANG=/none")
        .says(0, &["only `host` is built", "mind this"]);
    assert_eq!(alone.out, "first for host\n");
    project
        .sh("ROCM_PATH=/none GPU_TARGETS=gfx90a cargo build --offline")
        .says(101, &["ROCM_PATH names /none"]);
    project
        .sh("GPU_TARGETS=mi250 cargo build --offline")
        .says(101, &["did you mean gfx90a?"]);

    // At -j1 there is no token but the implicit one.
    project.env.insert("GPU_TARGETS", "gfx90a".into());
    let both = run(&project, "CARGO_BUILD_JOBS=1");
    assert_eq!(
        (&*both.out, both.ran("compile")),
        ("first for gfx90a host\n", vec!["k gfx90a".into()])
    );
    assert!(
        run(&project, "").report.is_null(),
        "the script ran again for nothing"
    );
    for (file, name) in [("inc/n.h", "edited"), ("hip/n.h", "shadow")] {
        project.write(file, format!("#define NAME {name}"));
        assert_eq!(run(&project, "").out, format!("{name} for gfx90a host\n"));
    }
    project
        .sh("DOCS_RS=1 HIPKILN_CLANG=/none cargo build --offline")
        .ok();
    assert_eq!(
        project.sh("ls . ..").out,
        ".:\nCargo.lock\nCargo.toml\nbuild.rs\nhip\ninc\nkiln.toml\nsrc\n\n..:\nwork\n"
    );

    // Under an outer make, cargo's NUM_JOBS is wrong, and the tokens are right.
    project.write("Makefile", "all:\n\t+cargo build --offline\n");
    project.write("kiln.toml", "[[module]]\nsource = 'hip/k.hip'\nvariants = { N = [1, 2, 3, 4, 5, 6] }\nonly = ['gfx*']\nflags = ['-nogpuinc']\n");
    project.write("hip/k.hip", "");
    project.around_clang("echo + >>../log; sleep 0.5", "echo - >>../log");
    project.sh("make -j4").ok();
    assert_eq!(project.most_jobs(), 4);
}
