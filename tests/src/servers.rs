//! Real servers for a remote cache, on the loopback address.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use crate::command::{command, wait_until};
use crate::ran::Run;
use crate::tools::deps;

/// The password or secret key that every server asks for.
pub const SECRET: &str = "very-secret-word";

/// It runs until it is dropped.
pub struct Server {
    process: Child,
    folder: tempfile::TempDir,
    /// What leads hipkiln to it.
    pub env: Vec<(&'static str, String)>,
}

fn free_ports<const N: usize>() -> [u16; N] {
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.map(|listener| listener.local_addr().unwrap().port())
}

impl Server {
    /// nginx with WebDAV and a password. `settings` go into its `server` block.
    pub fn nginx(uses_tls: bool, settings: &str) -> Server {
        let folder = tempfile::tempdir().unwrap();
        let [port] = free_ports();
        let mut listen = format!("listen 127.0.0.1:{port};");
        let mut env = Vec::new();
        if uses_tls {
            let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key \
                -out certificate -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
                -addext basicConstraints=CA:FALSE";
            let mut openssl = command("openssl");
            openssl
                .args(request.split_whitespace())
                .current_dir(&folder);
            openssl.run().ok();
            listen = listen.replace(
                ';',
                " ssl; ssl_certificate certificate; ssl_certificate_key key;",
            );
            env.push((
                "SSL_CERT_FILE",
                folder.path().join("certificate").display().to_string(),
            ));
        }
        let temporaries = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|name| format!("{name}_temp_path temporary;"));
        let configuration = format!(
            "daemon off; master_process off; pid pid; events {{ worker_connections 512; }}
             http {{ access_log requests; {} server {{ {listen} root files; dav_methods PUT;
               create_full_put_path on; auth_basic cache; auth_basic_user_file users; {settings} }} }}",
            temporaries.join(" ")
        );
        fs::write(folder.path().join("nginx.conf"), configuration).unwrap();
        fs::write(
            folder.path().join("users"),
            format!("builder:{{PLAIN}}{SECRET}\n"),
        )
        .unwrap();
        let scheme = if uses_tls { "https" } else { "http" };
        env.push((
            "HIPKILN_REMOTE",
            format!("{scheme}://builder:{SECRET}@127.0.0.1:{port}/cache"),
        ));
        let mut nginx = command(deps().join("nginx/usr/sbin/nginx"));
        nginx
            .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
            .arg(folder.path());
        Server::start(&mut nginx, folder, port, env)
    }

    /// seaweedfs, which checks each request's signature.
    pub fn s3() -> Server {
        let folder = tempfile::tempdir().unwrap();
        let ports = free_ports::<8>();
        let user = serde_json::json!({"identities": [{"name": "builder", "actions": ["Admin"],
            "credentials": [{"accessKey": "builder", "secretKey": SECRET}]}]});
        fs::write(folder.path().join("users.json"), user.to_string()).unwrap();
        let mut weed = command(deps().join("s3/bin/weed"));
        let options = "server -ip=127.0.0.1 -ip.bind=127.0.0.1 -dir=. -master.telemetry=false \
            -master.peers=none -master.volumeSizeLimitMB=16 -volume.minFreeSpace=0 -s3 \
            -s3.config=users.json -s3.port.iceberg=0";
        weed.args(options.split_whitespace());
        for (part, ports) in ["s3", "master", "volume", "filer"]
            .iter()
            .zip(ports.chunks(2))
        {
            weed.arg(format!("-{part}.port={}", ports[0]));
            weed.arg(format!("-{part}.port.grpc={}", ports[1]));
        }
        let env = vec![
            ("HIPKILN_REMOTE", "s3://kernels/site".into()),
            ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", ports[0])),
            ("AWS_ACCESS_KEY_ID", "builder".into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET.into()),
        ];
        let server = Server::start(&mut weed, folder, ports[0], env);
        let mut shell = command("bash");
        let create = r#"echo s3.bucket.create -name kernels | "$0" shell -master="$1""#;
        let master = format!("127.0.0.1:{}.{}", ports[2], ports[3]);
        shell
            .args(["-c", create])
            .arg(deps().join("s3/bin/weed"))
            .arg(master);
        shell.env("HOME", server.folder.path()).run().ok();
        server
    }

    fn start(
        program: &mut Command,
        folder: tempfile::TempDir,
        port: u16,
        mut env: Vec<(&'static str, String)>,
    ) -> Server {
        // No test is to depend on how busy the machine is.
        env.push(("HIPKILN_REMOTE_TIMEOUT", "60".into()));
        let log = File::create(folder.path().join("log")).unwrap();
        program
            .current_dir(&folder)
            .env("HOME", folder.path())
            .env("TMPDIR", folder.path());
        let process = program
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut server = Server {
            process,
            folder,
            env,
        };
        wait_until(|| {
            let has_ended = server.process.try_wait().unwrap().is_some();
            assert!(
                !has_ended,
                "{}",
                fs::read_to_string(server.path("log")).unwrap()
            );
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        server
    }

    /// Its process's id.
    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// A path in its folder. nginx has its `files` and its `requests` there.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
