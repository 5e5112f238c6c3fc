//! The remote tier of the cache, on real servers.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use hipkiln_tests::{Project, Ran, SECRET, Server, bare, binary, kernel};

const MANIFEST: &str = "flags = ['-nogpuinc']
[[module]]\nsource = 'k.hip'\nname = 'k{N}'\nvariants = { N = [1, 2, 3] }
[[module]]\nname = 'g'\ngenerate = ['sh', 'gen.sh', '{out}']\nenv = ['VICTIM']\n";

/// With a victim, it kills that server once the build has had its other results from there.
const GENERATOR: &str = r#"if [ "$VICTIM" ]; then
  for _ in $(seq 600); do [ "$(grep -c 'hit in the remote' "$HIPKILN_LOG")" -ge 3 ] && break; sleep 0.1; done
  kill -KILL "$VICTIM"; sleep 0.2
fi
printf 'extern "C" __attribute__((global)) void made() {}\n' >"$1/made.hip""#;

fn project(env: &[(&'static str, String)]) -> Project {
    let source = bare("#include \"name.h\"");
    let mut project = Project::without_hip(&[
        ("kiln.toml", MANIFEST),
        ("gen.sh", GENERATOR),
        ("k.hip", &source),
        ("name.h", "#define NAME first\n"),
    ]);
    project.env.extend(env.iter().cloned());
    project.set_path("HIPKILN_LOG", "../decisions");
    project
}

/// Builds as another machine would: with an empty cache of its own, and no outputs.
#[track_caller]
fn build_on(project: &Project, machine: &str, settings: &str) -> Ran {
    let line = format!("{settings} hipkiln build -t gfx90a -j2 --cache ../{machine}");
    // A last command would replace the shell, and inherit the peak memory of this process.
    project
        .sh(&format!("rm -rf kernels ../decisions; {line}; exit"))
        .ok()
}

fn outputs(project: &Project) -> String {
    project.sh("cksum kernels/*/*.co").ok().out
}

fn notes(ran: &Ran) -> usize {
    ran.err.matches("remote cache").count()
}

/// A second machine gets every result, and a third loses the server on the way.
fn serves_until_it_dies(server: Server) {
    let project = project(&server.env);
    let first = build_on(&project, "one", "HIPKILN_REMOTE_WRITE=1");
    assert_eq!(
        (first.ran("compile").len(), notes(&first)),
        (4, 0),
        "{}",
        first.err
    );
    let expected = outputs(&project);

    let second = build_on(&project, "two", "");
    assert!(
        second.jobs().iter().all(|job| job["remote"] == true),
        "{}",
        second.err
    );
    assert!(second.all_cached() && second.report["saved_cpu_seconds"].as_f64() > Some(0.0));
    assert_eq!(outputs(&project), expected);
    assert!(build_on(&project, "two", "HIPKILN_REMOTE=").all_cached());

    project.write("name.h", "#define NAME other\n");
    assert_eq!(build_on(&project, "edited", "").ran("compile").len(), 3);
    project.write("name.h", "#define NAME first\n");

    let third = build_on(
        &project,
        "three",
        &format!("VICTIM={} HIPKILN_REMOTE_WRITE=1", server.id()),
    );
    assert_eq!(
        (third.ran("compile"), notes(&third)),
        (vec!["g gfx90a".into()], 1),
        "{}",
        third.err
    );
    assert_eq!(outputs(&project), expected);
    assert!(!third.err.contains(SECRET));
    let search = format!("grep -rl {SECRET} ../decisions ../report.json ../one ../two ../three");
    assert_eq!(project.sh(&search).out, "");
}

#[test]
fn the_system_compilers_results_do_not_depend_on_where_the_cache_is() {
    let project = Project::with(&[("k.hip", &kernel("", "k")), ("../remote/.keep", "")]);
    let build = |machine: &str| {
        let remote = "HIPKILN_REMOTE=$(realpath ../remote) HIPKILN_REMOTE_WRITE=1";
        project.sh(&format!(
            "{remote} hipkiln build k.hip -t host --cache ../{machine} -o {machine}"
        ))
    };
    assert_eq!(build("one").ok().ran("compile"), ["k host"]);
    assert!(build("two").ok().all_cached());
}

#[test]
fn a_bad_setting_is_named() {
    let project = project(&[]);
    for (setting, cure) in [
        ("HIPKILN_REMOTE=shared", "give an absolute folder"),
        (
            "HIPKILN_REMOTE=ftp://me:secret@127.0.0.1",
            "http://HOST/PATH",
        ),
        ("HIPKILN_REMOTE='http://me:secret@a b'", "a URL with a host"),
        ("HIPKILN_REMOTE=s3://", "s3://BUCKET/PATH"),
        (
            "HIPKILN_REMOTE=/x HIPKILN_REMOTE_TIMEOUT=-1",
            "give seconds",
        ),
        ("HIPKILN_REMOTE=/x HIPKILN_REMOTE_WRITE=please", "0 or 1"),
    ] {
        for command in ["build -t gfx90a", "run -- true"] {
            let ran = project
                .sh(&format!("{setting} hipkiln {command}"))
                .says(2, &[cure]);
            assert!(!ran.err.contains("secret"));
        }
    }
    build_on(&project, "one", "HIPKILN_REMOTE=$PWD/none").says(0, &["check the folder"]);
}

/// A server that answers each request with this status, and with a body that never ends.
fn endless_server(status: &'static str) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            std::thread::spawn(move || {
                let _ = client.read(&mut [0; 4096]);
                let _ = write!(client, "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n");
                while client.write_all(&[0; 1 << 16]).is_ok() {}
            });
        }
    });
    port
}

#[test]
fn an_endless_answer_takes_little_memory() {
    for (status, cause) in [("200 OK", "for one file"), ("403 Forbidden", "403")] {
        let project = project(&[("HIPKILN_REMOTE_TIMEOUT", "60".into())]);
        let setting = format!("HIPKILN_REMOTE=http://127.0.0.1:{}", endless_server(status));
        let ran = build_on(&project, "one", &setting).says(0, &[cause]);
        assert!(ran.report["own_peak_rss_bytes"].as_u64().unwrap() < 100 << 20);
    }
}

#[test]
fn a_blob_that_is_huge_or_unpacks_hugely_takes_little_memory() {
    let project = project(&[("HIPKILN_REMOTE_TIMEOUT", "60".into())]);
    let remote = "HIPKILN_REMOTE=$PWD/remote";
    build_on(
        &project,
        "one",
        &format!("mkdir remote; {remote} HIPKILN_REMOTE_WRITE=1"),
    );
    // After the byte that says how a blob is packed comes a frame of zstd: a head, and then blocks
    // that each repeat one byte 131,072 times.
    let mut packed = b"\x01\x28\xb5\x2f\xfd\x00\x38".to_vec();
    packed.extend(b"\x02\x00\x10\x00".repeat(1600));
    std::fs::write(project.path("packed"), packed).unwrap();
    for (machine, damage) in [("two", "cp packed"), ("three", "truncate -s 200M")] {
        let each = format!("find remote/*/blobs -type f -exec {damage} {{}} ';'");
        project
            .sh(&format!("truncate -s 0 remote/*/blobs/*/*; {each}"))
            .ok();
        let ran = build_on(&project, machine, remote).says(0, &["damaged"]);
        assert!(ran.report["own_peak_rss_bytes"].as_u64().unwrap() < 100 << 20);
    }
}

#[test]
fn nginx_serves_other_machines_until_it_dies() {
    serves_until_it_dies(Server::nginx(false, ""));
}

#[test]
fn s3_serves_other_machines_until_it_dies() {
    serves_until_it_dies(Server::s3());
}

#[test]
fn a_wrong_certificate_or_password_only_causes_misses() {
    let server = Server::nginx(true, "");
    let project = project(&server.env);
    build_on(&project, "one", "HIPKILN_REMOTE_WRITE=1");
    assert!(build_on(&project, "two", "").all_cached());
    for (machine, setting, cause) in [
        ("three", "SSL_CERT_FILE=/dev/null", "certificate"),
        ("four", "HIPKILN_REMOTE=${HIPKILN_REMOTE/very/not}", "401"),
    ] {
        let ran = build_on(&project, machine, setting).says(0, &[cause]);
        assert!(ran.ran("compile").len() == 4 && notes(&ran) == 1 && !ran.err.contains("secret"));
    }
}

#[test]
fn nothing_is_written_unless_that_is_asked_for() {
    let server = Server::nginx(false, "");
    build_on(&project(&server.env), "one", "");
    let requests = std::fs::read_to_string(server.path("requests")).unwrap();
    assert!(
        requests.contains("GET") && !requests.contains("PUT"),
        "{requests}"
    );
}

#[test]
fn a_full_slow_or_corrupting_server_only_causes_misses() {
    let full = Server::nginx(false, "if ($request_method = PUT) { return 507; }");
    let ran = build_on(&project(&full.env), "one", "HIPKILN_REMOTE_WRITE=1");
    assert_eq!(notes(&ran.says(0, &["not sent", "507"])), 1);

    let server = Server::nginx(false, "");
    let project = project(&server.env);
    build_on(&project, "one", "HIPKILN_REMOTE_WRITE=1");
    let expected = outputs(&project);
    let files = server.path("files").display().to_string();
    for (machine, area) in [("two", "blobs"), ("three", "records")] {
        // Each file gets the sound content of another.
        let rotate = format!(
            "set -- {files}/cache/*/{area}/*/*; cp $1 ../first; \
             while [ $2 ]; do cp $2 $1; shift; done; cp ../first $1"
        );
        project.sh(&rotate).ok();
        let ran = build_on(&project, machine, "HIPKILN_REMOTE_WRITE=1").says(0, &["damaged"]);
        assert_eq!((notes(&ran), outputs(&project)), (1, expected.clone()));
    }
    assert!(build_on(&project, "mended", "").all_cached());

    project.sh(&format!("kill -STOP {}", server.id())).ok();
    let ran = build_on(
        &project,
        "four",
        "HIPKILN_REMOTE_TIMEOUT=0.3 HIPKILN_REMOTE_WRITE=1",
    );
    assert_eq!(
        (notes(&ran.says(0, &["a request took"])), outputs(&project)),
        (1, expected)
    );
}

#[test]
fn launchers_use_the_remote_cache_as_one_build_would() {
    let server = Server::nginx(false, "");
    let project = project(&server.env);
    project.write("a.hip", "__attribute__((device, used)) int variable = N;\n");
    let line = "hipkiln cc $CLANG $QUICK -O3 --offload-arch=gfx90a -DN=$n -c a.hip -o $n.o";
    project.write(
        "make.sh",
        format!("for n in 1 2; do {line}; done; cksum 1.o 2.o"),
    );
    let run = |machine: &str, settings: &str| {
        let env =
            format!("env HIPKILN_REMOTE=$HIPKILN_REMOTE {settings} HIPKILN_CACHE=$PWD/{machine}");
        project.sh(&format!("hipkiln run -- {env} sh make.sh")).ok()
    };
    let first = run("one", "HIPKILN_REMOTE_WRITE=1");
    let second = run("two", "");
    assert!(
        second.all_cached() && second.out == first.out,
        "{}",
        second.err
    );
    assert!(!second.report.to_string().contains(SECRET));

    drop(server);
    let third = run("three", "");
    assert_eq!(
        (notes(&third), &third.out),
        (1, &first.out),
        "{}",
        third.err
    );
    assert_eq!(
        notes(&project.sh("HIPKILN_CACHE=$PWD/four sh make.sh").ok()),
        1
    );
}

#[test]
fn several_users_share_one_folder_whatever_their_umask() {
    let project = project(&[]);
    std::fs::set_permissions(project.path(".."), PermissionsExt::from_mode(0o777)).unwrap();
    let prepare = format!(
        "install -d -m 2770 -g 4000 ../shared; cp {} ../hipkiln; chmod -R a+rwX . ../hipkiln",
        binary().display()
    );
    project.sh(&prepare).ok();
    let as_user = |user: u32, rest: &str| {
        project.sh(&format!(
            "umask 077; unset HIPKILN_LOG HIPKILN_REPORT ROCM_PATH; \
             export HIPKILN_REMOTE=$(realpath ../shared) HIPKILN_REMOTE_WRITE=1; \
             setpriv --reuid {user} --regid {user} --groups 4000 ../hipkiln {rest}"
        ))
    };
    project.write("a.s", ".text\ns_nop 1\n");
    let build = |user| {
        as_user(
            user,
            &format!("build a.s -t gfx90a --cache ../{user} -o {user}"),
        )
    };
    build(4001).says(0, &["1 job, 0 cached"]);
    build(4002).says(0, &["1 cached (1 remote)"]);
    project.write("a.s", ".text\ns_nop 2\n");
    assert_eq!(notes(&build(4002).says(0, &["0 cached"])), 0);
    build(4001).says(0, &["1 cached (1 remote)"]);
    as_user(4002, "cache trim 0 --cache ../shared").ok();
    assert_eq!(project.sh("find ../shared/*/blobs -type f").ok().out, "");
}
