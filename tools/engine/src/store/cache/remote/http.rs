//! A remote cache on a server that takes GET and PUT. S3 is one, whose addresses are signed.

use std::io::{self, Read};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use tempfile::SpooledTempFile;
use ureq::http::{Method, Request, Response, StatusCode, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, AsSendBody, Body, Error};

use super::{Answer, Download, Put, Transport, too_slow};
use crate::base::paths::contains;
use crate::base::variables::Variables;

/// It is more than the number of requests that a build makes at once.
const MOST_CONNECTIONS: usize = 128;
const SIGNATURE_LIFE: Duration = Duration::from_secs(900);
/// An answer that is of no use is read this far, so that its connection can serve again.
const LONGEST_REFUSAL: u64 = 64 << 10;

/// A server that asks for patience is tried again after this long, and then after twice as long.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// No server is known to refuse a file of this size.
const SURELY_SMALL: usize = 512 << 10;

/// S3's codes for the refusals that have a cure of their own.
const S3_CURES: [(&str, &str); 7] = [
    ("ExpiredToken", "its credentials have expired; renew them"),
    ("InvalidToken", "check AWS_SESSION_TOKEN"),
    ("PermanentRedirect", WRONG_REGION),
    ("AuthorizationQueryParametersError", WRONG_REGION),
    ("IllegalLocationConstraintException", WRONG_REGION),
    ("NoSuchBucket", "it has no such bucket; check the name"),
    ("RequestTimeTooSkewed", "set this machine's clock"),
];
const WRONG_REGION: &str = "the bucket is in another region; name that in AWS_REGION";

struct Reply {
    status: StatusCode,
    /// The file, if one was asked for and has come.
    file: Option<SpooledTempFile>,
    /// What the body of a refusal shows to be wrong.
    cure: Option<&'static str>,
}

#[derive(Clone, Copy)]
enum Transfer<'a> {
    Get(&'a Download),
    Put(&'a [u8]),
}

impl Transfer<'_> {
    fn method(self) -> Method {
        match self {
            Transfer::Get(_) => Method::GET,
            Transfer::Put(_) => Method::PUT,
        }
    }
}

enum Address {
    /// The client sends a user and password that are in the URL as basic authentication.
    Http { url: String, token: Option<String> },
    S3 {
        bucket: Bucket,
        prefix: String,
        credentials: Option<Credentials>,
    },
}

struct Server {
    address: Address,
    timeout: Duration,
    /// It is made for the first request, so a build that has only local hits reads no certificates.
    agent: OnceLock<Agent>,
}

pub(super) fn open(
    address: &str,
    timeout: Duration,
    variables: &Variables,
) -> Answer<Box<dyn Transport>> {
    let address = match address.strip_prefix("s3://") {
        Some(path) => s3_address(path, variables)?,
        None => http_address(address, variables)?,
    };
    Ok(Box::new(Server {
        address,
        timeout,
        agent: OnceLock::new(),
    }))
}

fn http_address(url: &str, variables: &Variables) -> Answer<Address> {
    const CURE: &str = "give a URL with a host and no query, such as http://HOST/PATH";
    // The parser's own error is left out, as no part of the URL may show.
    let uri: Uri = url.parse().map_err(|_| CURE)?;
    if uri.query().is_some() || uri.host().is_none_or(str::is_empty) {
        return Err(CURE.into());
    }
    let token = variables.undeclared("HIPKILN_REMOTE_TOKEN");
    Ok(Address::Http {
        url: url.trim_end_matches('/').into(),
        token: token.map(|token| token.trim().into()),
    })
}

/// `path` is what follows `s3://`.
fn s3_address(path: &str, variables: &Variables) -> Answer<Address> {
    const CURE: &str = "give s3://BUCKET/PATH, and in AWS_ENDPOINT_URL only an http or https URL";
    let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
    if name.is_empty() || name.contains('@') {
        return Err(CURE.into());
    }
    let get = |name: &str| variables.undeclared(name);
    let region = get("AWS_REGION")
        .or(get("AWS_DEFAULT_REGION"))
        .unwrap_or("us-east-1");
    let (endpoint, style) = match get("AWS_ENDPOINT_URL_S3").or(get("AWS_ENDPOINT_URL")) {
        Some(url) => (format!("{}/", url.trim_end_matches('/')), UrlStyle::Path),
        // Amazon's certificate covers no host name with a further dot in it.
        None if name.contains('.') => {
            (format!("https://s3.{region}.amazonaws.com"), UrlStyle::Path)
        }
        None => (
            format!("https://s3.{region}.amazonaws.com"),
            UrlStyle::VirtualHost,
        ),
    };
    let endpoint = endpoint.parse().map_err(|_| CURE)?;
    let bucket = Bucket::new(endpoint, style, name.to_owned(), region.to_owned());
    Ok(Address::S3 {
        bucket: bucket.map_err(|_| CURE)?,
        prefix: prefix.trim_matches('/').into(),
        credentials: s3_credentials(variables),
    })
}

fn s3_credentials(variables: &Variables) -> Option<Credentials> {
    let key = variables.undeclared("AWS_ACCESS_KEY_ID")?;
    let secret = variables.undeclared("AWS_SECRET_ACCESS_KEY")?;
    match variables.undeclared("AWS_SESSION_TOKEN") {
        Some(token) => Some(Credentials::new_with_token(key, secret, token)),
        None => Some(Credentials::new(key, secret)),
    }
}

impl Server {
    fn url(&self, method: &Method, name: &str) -> String {
        match &self.address {
            Address::Http { url, .. } => format!("{url}/{name}"),
            Address::S3 {
                bucket,
                prefix,
                credentials,
            } => {
                let object = format!("{prefix}/{name}");
                let object = object.trim_start_matches('/');
                let credentials = credentials.as_ref();
                let url = match *method {
                    Method::PUT => bucket.put_object(credentials, object).sign(SIGNATURE_LIFE),
                    _ => bucket.get_object(credentials, object).sign(SIGNATURE_LIFE),
                };
                url.into()
            }
        }
    }

    fn new_agent(&self, uses_tls: bool) -> Agent {
        let mut roots = Vec::new();
        if uses_tls {
            for certificate in rustls_native_certs::load_native_certs().certs {
                roots.push(Certificate::from_der(&certificate).to_owned());
            }
        }
        // It lacks post-quantum key exchange, but the provider that has it is a large C library.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider)
            .root_certs(RootCerts::Specific(Arc::new(roots)));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(MOST_CONNECTIONS)
            .max_idle_connections_per_host(MOST_CONNECTIONS)
            .timeout_connect(Some(self.timeout))
            .timeout_resolve(Some(self.timeout))
            .timeout_per_read(Some(self.timeout))
            .timeout_per_write(Some(self.timeout));
        config.build().new_agent()
    }

    fn send(&self, name: &str, transfer: Transfer, limit: Duration) -> Result<Reply, Error> {
        let method = transfer.method();
        let url = self.url(&method, name);
        let agent = self
            .agent
            .get_or_init(|| self.new_agent(url.starts_with("https")));
        let mut request = Request::builder().method(method).uri(url);
        if let Address::Http {
            token: Some(token), ..
        } = &self.address
        {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let response = match transfer {
            Transfer::Put(body) => run(agent, request.body(body)?, limit)?,
            Transfer::Get(_) => run(agent, request.body(())?, limit)?,
        };
        let status = response.status();
        let body = response.into_body().into_reader();
        let mut reply = Reply {
            status,
            file: None,
            cure: None,
        };
        match transfer {
            Transfer::Get(into) if status.is_success() => reply.file = Some(into.receive(body)?),
            _ => {
                let mut text = Vec::new();
                body.take(LONGEST_REFUSAL).read_to_end(&mut text)?;
                let mut cures = S3_CURES.into_iter();
                let known = cures.find(|(code, _)| contains(&text, &format!("<Code>{code}<")));
                reply.cure = known.map(|(_, cure)| cure);
            }
        }
        Ok(reply)
    }

    /// Sends a request, and again for as long as its failure may pass.
    fn request(&self, name: &str, transfer: Transfer, limit: Duration) -> Result<Reply, Error> {
        let start = Instant::now();
        let mut pause = FIRST_PAUSE;
        let mut is_first = true;
        loop {
            let answer = self.send(name, transfer, limit.saturating_sub(start.elapsed()));
            match &answer {
                Ok(reply) if matches!(reply.status.as_u16(), 429 | 503) => {
                    if start.elapsed() + pause > self.timeout / 2 {
                        return answer;
                    }
                    thread::sleep(pause);
                    pause *= 2;
                }
                Ok(reply) if is_first && reply.status.is_server_error() => {}
                // A server may close an idle connection just as it is used.
                Err(Error::Io(error))
                    if is_first && error.kind() != io::ErrorKind::FileTooLarge => {}
                _ => return answer,
            }
            is_first = false;
        }
    }

    /// The cause and the cure of an answer that is no success.
    fn describe(&self, method: Method, answer: Result<Reply, Error>) -> String {
        match answer {
            Ok(Reply { status, cure, .. }) => {
                let cure = cure.unwrap_or(match status.as_u16() {
                    401 | 403 => "check the credentials and their rights",
                    413 | 507 => "give the server more room",
                    429 | 503 => "it stays too busy; raise HIPKILN_REMOTE_TIMEOUT to wait longer",
                    _ => "check the address and the server",
                });
                format!("it answers {method} with {status}; {cure}")
            }
            Err(Error::Timeout(_)) => too_slow(self.timeout),
            Err(Error::BadUri(_) | Error::Http(_)) => {
                "its address or token cannot be sent; check them for odd characters".into()
            }
            // Only these are known never to quote the URL, which may hold credentials.
            Err(
                error @ (Error::Io(_)
                | Error::HostNotFound
                | Error::ConnectionFailed
                | Error::Rustls(_)
                | Error::Tls(_)),
            ) => format!("{error}; check the address and the server"),
            Err(_) => "no answer in HTTP came; check the address, the server and any proxy".into(),
        }
    }
}

fn run(
    agent: &Agent,
    request: Request<impl AsSendBody>,
    limit: Duration,
) -> Result<Response<Body>, Error> {
    let request = agent.configure_request(request).timeout_global(Some(limit));
    agent.run(request.build())
}

impl Transport for Server {
    fn get(&self, name: &str, into: Download, limit: Duration) -> Answer<Option<SpooledTempFile>> {
        match self.request(name, Transfer::Get(&into), limit) {
            Ok(reply) if reply.status.is_success() => Ok(reply.file),
            Ok(reply) if reply.status == StatusCode::NOT_FOUND && reply.cure.is_none() => Ok(None),
            failure => Err(self.describe(Method::GET, failure)),
        }
    }

    fn put(&self, name: &str, bytes: Vec<u8>, limit: Duration) -> Answer<Put> {
        match self.request(name, Transfer::Put(&bytes), limit) {
            Ok(reply) if reply.status.is_success() => Ok(Put::Stored),
            Ok(reply) if reply.status == StatusCode::PAYLOAD_TOO_LARGE => Ok(Put::TooLarge),
            // A server that refuses a file may hang up before all of it has been sent.
            Err(Error::Io(error)) if bytes.len() > SURELY_SMALL && is_hang_up(&error) => {
                Ok(Put::TooLarge)
            }
            failure => Err(self.describe(Method::PUT, failure)),
        }
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_with_a_dot_is_named_in_the_path() {
        let variables = Variables::new([("AWS_REGION", "eu-west-1")]);
        let url = |path| match s3_address(path, &variables).unwrap() {
            Address::S3 { bucket, .. } => bucket.base_url().to_string(),
            Address::Http { url, .. } => url,
        };
        assert_eq!(url("a.b/cache"), "https://s3.eu-west-1.amazonaws.com/a.b/");
        assert_eq!(url("ab/cache"), "https://ab.s3.eu-west-1.amazonaws.com/");
    }
}
