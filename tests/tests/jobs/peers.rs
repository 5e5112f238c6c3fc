//! Our jobserver and the `jobserver` crate, which cargo and rustc use, as each other's peers.

use std::io::{Read, Write};
use std::os::fd::AsRawFd;

use hipkiln_jobs::Grant;
use hipkiln_tests::{Project, is_isolated, isolated, run_isolated};

use super::pool;

#[test]
fn we_are_a_client_of_the_crates_server() {
    // The first sets only CARGO_MAKEFLAGS, as cargo does.
    for configure in [
        jobserver::Client::configure,
        jobserver::Client::configure_make,
    ] {
        let project = Project::stand_in("N = [1, 2, 3, 4, 5, 6, 7], SLEEP = [400]");
        let server = jobserver::Client::new(2).unwrap();
        let mut build = project.command("hipkiln");
        configure(&server, build.args(["build", "-t", "gfx90a"]));
        project.ended(build.output().unwrap()).ok();
        assert_eq!((project.most_jobs(), server.available().unwrap()), (3, 2));
    }
}

#[test]
fn the_crate_is_a_client_of_our_server() {
    if !is_isolated() {
        for form in ["both", "pipe", "fifo"] {
            let project = Project::stand_in("N = [1, 2, 3, 4, 5, 6], SLEEP = [400]");
            let wrapper = ["hipkiln", "run", "-j4", "--jobserver", form, "--"];
            run_isolated(&project, &wrapper);
            assert_eq!(project.most_jobs(), 3, "{form}");
        }
        return;
    }
    // SAFETY: nothing in this process has opened or closed the descriptors that it inherited.
    let client = unsafe { jobserver::Client::from_env_ext(true) }
        .client
        .unwrap();
    let mut tokens: Vec<_> = (0..3).map(|_| client.acquire().unwrap()).collect();
    assert_eq!(client.available().unwrap(), 0);

    // A build script may use the crate first, through `cc`. The build gets what that leaves.
    tokens.truncate(1);
    let mut build = hipkiln_build::Build::new();
    build.manifest("kiln.toml").targets("gfx90a");
    build.run("out", &mut |_: hipkiln_build::Event| ()).unwrap();
    assert_eq!(client.available().unwrap(), 2);
}

#[test]
fn a_stale_makeflags_does_not_lead_to_the_callers_own_pipe() {
    isolated(|| {
        let ends = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC).unwrap();
        let [mut read, mut write] = [ends.0, ends.1].map(std::fs::File::from);
        write.write_all(b"data").unwrap();
        let flags = format!(
            "-j4 --jobserver-auth={},{}",
            read.as_raw_fd(),
            write.as_raw_fd()
        );
        // SAFETY: this process runs one test, and no other thread reads the environment.
        unsafe { std::env::set_var("MAKEFLAGS", flags) };

        let pool = pool(2, 1 << 30);
        assert_eq!(pool.grant(), Grant::Asked);
        assert!(pool.warning().unwrap().contains("out of reach"));
        drop(write);
        let mut text = String::new();
        read.read_to_string(&mut text).unwrap();
        assert_eq!(text, "data");
    });
}
