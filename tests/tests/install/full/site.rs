//! A release of the working tree, and a site with the oldest Rust and no network to build it at.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use hipkiln_tests::{Project, Ran, binaries, deps, repo};

const NAME: &str = concat!("hipkiln-", env!("CARGO_PKG_VERSION"));

/// Commits the working tree to `origin`, releases that into `dist`, and unpacks the tarball.
///
/// Other crates keep their paths and times, and so compile once for all these tests. Ours must go,
/// as cargo would take their equal versions and times for equal contents.
const RELEASE: &str = r#"set -e -o pipefail
mkdir -p "$SITE"; cd "$SITE"
rm -rf origin dist cargo $NAME target/release/{.fingerprint,build}/{hipkiln,saxpy}-*
mkdir origin cargo
git -C "$REPO" ls-files -z --cached --others --exclude-standard |
    tar -C "$REPO" -c --null --files-from=- --ignore-failed-read | tar -x -C origin
export GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@localhost,DATE='1700000000 +0000'}
export GIT_CONFIG_GLOBAL=/dev/null
git -C origin init -q; git -C origin add -A; git -C origin commit -qm Everything
origin/tools/release dist
tar -xf dist/$NAME.tar.gz
printf "[source]\ncrates-io.replace-with = 'site'\nsite.directory = '%s'\n" "$PWD/$NAME/vendor" >cargo/config.toml"#;

/// The folder that holds all of it. It is kept between runs.
pub fn folder() -> PathBuf {
    binaries().join("install-site")
}

/// A user's folder, with `$SITE` and `$NAME` set.
pub fn user() -> Project {
    let mut project = Project::default();
    let paths = [
        ("SITE", folder()),
        ("REPO", repo().into()),
        ("DEPS", deps()),
    ];
    project
        .env
        .extend(paths.map(|(name, path)| (name, path.display().to_string())));
    project.env.insert("NAME", NAME.into());
    project
}

/// Makes the release, if no test has yet.
pub fn release() {
    static RELEASED: Once = Once::new();
    RELEASED.call_once(|| {
        user().sh(RELEASE).ok();
    });
}

/// Makes the release, and keeps other tests from building at the site.
pub fn enter() -> MutexGuard<'static, ()> {
    static SITE: Mutex<()> = Mutex::new(());
    release();
    SITE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a script with no network, a read-only home, no ROCm in `/opt`, and none of the checkout's
/// programs.
pub fn offline(project: &Project, script: &str) -> Ran {
    let prelude = r#"set -e
        export HOME=$(mktemp -d -p "$PWD/..") PATH=$DEPS/rust/bin:/usr/bin:/bin
        mount -t tmpfs -o ro none "$HOME"
        for rocm in /opt/rocm*/; do [ ! -d "$rocm" ] || mount -t tmpfs none "$rocm"; done
        unset RUSTUP_HOME RUSTUP_TOOLCHAIN XDG_CACHE_HOME HIPKILN_CACHE HIPKILN_CLANG
        export CARGO_HOME=$SITE/cargo CARGO_TARGET_DIR=$SITE/target CARGO_PROFILE_RELEASE_OPT_LEVEL=0
    "#;
    project.write("../offline", format!("{prelude}\n{script}"));
    project.sh("unshare --map-root-user --net --mount bash ../offline")
}

/// Insists that this binary has the host's kernels built in, and compiles a real one.
#[track_caller]
pub fn assert_works(project: &Project, hipkiln: &str) {
    let script = format!(
        "cp \"$REPO/examples/saxpy/hip/saxpy.hip\" .
         {hipkiln} --version
         {hipkiln} build saxpy.hip -t gfx90a,host
         {hipkiln} devices --json >devices.json"
    );
    assert_eq!(
        offline(project, &script).ok().out.trim_end(),
        NAME.replace('-', " ")
    );
    assert_eq!(
        project.read("kernels/saxpy/gfx90a.co"),
        project.plain("gfx90a", "saxpy.hip")
    );
    assert!(project.text("devices.json").contains(r#""code":"host""#));
}
