//! Remote caches that work, but are busy, slow or choosy.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use hipkiln_tests::{DEVICE_VARIABLE, Project, Ran};

/// Given a request's method and path, the status and body with which to refuse it.
type Fault = dyn Fn(&str, &str) -> Option<(u16, &'static str)> + Send + Sync;
type Files = Mutex<HashMap<String, Vec<u8>>>;

/// A project whose remote cache keeps files in memory, unless `fault` objects.
fn served(
    fault: impl Fn(&str, &str) -> Option<(u16, &'static str)> + Send + Sync + 'static,
) -> Project {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut project = Project::with(&[("k.hip", DEVICE_VARIABLE)]);
    project.env.insert(
        "HIPKILN_REMOTE",
        format!("http://{}/c", listener.local_addr().unwrap()),
    );
    project.env.insert("HIPKILN_REMOTE_TIMEOUT", "60".into());
    let shared = Arc::new((fault, Files::default()));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let shared = shared.clone();
            thread::spawn(move || answer(&stream, &shared.0, &shared.1));
        }
    });
    project
}

fn answer(mut stream: &TcpStream, fault: &Fault, files: &Files) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    let (method, rest) = head.first()?.split_once(' ')?;
    let path = rest.split(' ').next()?;
    let (status, body) = match fault(method, path) {
        Some((status, text)) => (status, text.into()),
        None if method == "PUT" => {
            files.lock().unwrap().insert(path.into(), body);
            (201, Vec::new())
        }
        None => match files.lock().unwrap().get(path) {
            Some(file) => (200, file.clone()),
            None => (404, Vec::new()),
        },
    };
    let head = format!(
        "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    stream.write_all(&[head.into_bytes(), body].concat()).ok()
}

/// Compiles as a machine with this cache would, and writes to the remote.
fn compile(project: &Project, machine: &str, source: &str) -> Ran {
    let settings = format!("HIPKILN_CACHE=$PWD/../{machine} HIPKILN_REMOTE_WRITE=1");
    let line = "hipkiln cc $CLANG -nogpuinc -nogpulib --offload-arch=gfx90a -c";
    project
        .journalled(&format!("{settings} {line} {source}"))
        .ok()
}

#[test]
fn a_server_that_asks_for_patience_is_tried_again() {
    for status in [429, 503] {
        let refusals = Arc::new(AtomicUsize::new(0));
        let left = refusals.clone();
        let project = served(move |_, _| {
            let fewer = left.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| {
                left.checked_sub(1)
            });
            fewer
                .ok()
                .and(Some((status, "<Error><Code>SlowDown</Code></Error>")))
        });
        compile(&project, "one", "k.hip");
        refusals.store(3, Ordering::SeqCst);
        assert!(compile(&project, "two", "k.hip").ran("compile").is_empty());
        assert_eq!(refusals.load(Ordering::SeqCst), 0);
    }
}

#[test]
fn a_slow_server_is_named() {
    let project = served(|method, _| {
        if method == "GET" {
            thread::sleep(Duration::from_millis(600));
        }
        None
    });
    compile(&project, "one", "k.hip").says(0, &["for each request"]);
}

#[test]
fn a_refusal_with_a_known_cause_gives_its_cure() {
    for (status, body, cure) in [
        (400, "<Code>ExpiredToken</Code>", "renew them"),
        (301, "<Code>PermanentRedirect</Code>", "AWS_REGION"),
        (404, "<Code>NoSuchBucket</Code>", "no such bucket"),
    ] {
        compile(&served(move |_, _| Some((status, body))), "one", "k.hip").says(0, &[cure]);
    }
}

#[test]
fn no_entry_is_sent_before_its_blobs_have_arrived() {
    let has_entry = Arc::new(AtomicBool::new(false));
    let seen = has_entry.clone();
    let project = served(move |method, path| {
        if method == "PUT" && path.contains("/blobs/") {
            thread::sleep(Duration::from_millis(300));
            return Some((413, ""));
        }
        seen.fetch_or(method == "PUT", Ordering::SeqCst);
        None
    });
    compile(&project, "one", "k.hip");
    assert!(!has_entry.load(Ordering::SeqCst));
}

mod full {
    use hipkiln_tests::Server;

    use super::*;

    #[test]
    fn one_large_result_does_not_keep_small_ones_out() {
        let server = Server::nginx(false, "");
        let mut project = Project::with(&[("k.hip", DEVICE_VARIABLE)]);
        project.env.extend(server.env.iter().cloned());
        let large = r#"printf '__attribute__((device, used)) char t[] = "%s";' $(head -c 1500000 /dev/urandom | base64 -w0)"#;
        project.sh(&format!("{large} >large.hip")).ok();
        compile(&project, "one", "large.hip").says(0, &["client_max_body_size"]);
        compile(&project, "one", "k.hip");
        assert!(compile(&project, "two", "k.hip").all_cached());
    }
}
