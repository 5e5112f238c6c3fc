//! The messages between the hook and its server. `connection.py` is the other end.
//!
//! A message is a letter for its kind, the length of its body in eight bytes, and the body.
//! Numbers in a body take eight bytes too. All are little-endian.

use std::io::{self, ErrorKind, Read, Write};

use hipkiln_engine::Job;
use hipkiln_engine::base::digest::Digest;

#[derive(Debug, PartialEq)]
pub enum Request {
    /// Asks for a slot, which is the right to run one more task.
    Acquire,
    /// Gives a slot back. The peak is 0 if its task was not measured.
    Release { slot: u64, peak_rss_bytes: u64 },
    /// Asks for a stored value. One of no kind is a note of the hook's, which is never checked.
    Get { key: Digest, kind: Option<String> },
    /// Stores a value.
    Put { key: Digest, value: Vec<u8> },
    /// Says that a stored value has failed its check.
    Reject { key: Digest, value: Vec<u8> },
    /// Asks whether the next use of a speed-up is to be checked.
    SpeedUp { name: String },
    /// Has a job that this process has finished written to the journal. The job is sent as JSON.
    Journal { pid: i32, job: Box<Job> },
}

pub enum Reply {
    /// Comes before [`Reply::Ready`], for Python to print once however many servers it starts.
    Warning(String),
    /// Ends the start-up. A server of slots gives its limit.
    Ready {
        jobs: Option<u64>,
    },
    Granted {
        slot: u64,
    },
    Hit(Vec<u8>),
    Miss,
    /// The work is to be done plainly, and compared with this hit or with the speed-up's result.
    Check(Vec<u8>),
    /// The speed-up may be used without a check.
    Trust,
    Stored,
    NotStored(String),
    Journaled,
}

impl Request {
    /// The next request, or `None` if the hook has gone, even in the middle of a message.
    pub fn read(input: &mut impl Read) -> io::Result<Option<Request>> {
        let (letter, body) = match read_message(input) {
            Ok(message) => message,
            Err(error) => match error.kind() {
                ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => return Ok(None),
                _ => return Err(error),
            },
        };
        match Request::decode(letter, &body) {
            Some(request) => Ok(Some(request)),
            None => Err(unexpected_request()),
        }
    }

    fn decode(letter: u8, body: &[u8]) -> Option<Request> {
        match letter {
            b'a' if body.is_empty() => Some(Request::Acquire),
            b'r' => {
                let (slot, peak) = body.split_first_chunk()?;
                Some(Request::Release {
                    slot: u64::from_le_bytes(*slot),
                    peak_rss_bytes: u64::from_le_bytes(peak.try_into().ok()?),
                })
            }
            b'g' => {
                let (key, kind) = split_key(body)?;
                let kind = String::from_utf8(kind).ok()?;
                let kind = if kind.is_empty() { None } else { Some(kind) };
                Some(Request::Get { key, kind })
            }
            b'p' => {
                let (key, value) = split_key(body)?;
                Some(Request::Put { key, value })
            }
            b'x' => {
                let (key, value) = split_key(body)?;
                Some(Request::Reject { key, value })
            }
            b's' => {
                let name = String::from_utf8(body.to_vec()).ok()?;
                Some(Request::SpeedUp { name })
            }
            b'j' => {
                let (pid, job) = body.split_first_chunk()?;
                Some(Request::Journal {
                    pid: u64::from_le_bytes(*pid).try_into().ok()?,
                    job: serde_json::from_slice(job).ok()?,
                })
            }
            _ => None,
        }
    }
}

/// The key with which a body starts, and the rest.
fn split_key(body: &[u8]) -> Option<(Digest, Vec<u8>)> {
    let (key, rest) = body.split_first_chunk()?;
    Some((Digest(*key), rest.to_vec()))
}

fn message(letter: u8, body: &[u8]) -> Vec<u8> {
    [&[letter], &(body.len() as u64).to_le_bytes()[..], body].concat()
}

fn read_message(input: &mut impl Read) -> io::Result<(u8, Vec<u8>)> {
    let mut header = [0; 9];
    input.read_exact(&mut header)?;
    let [letter, length @ ..] = header;
    let length = u64::from_le_bytes(length);
    // The body grows as it arrives, so a wrong length allocates nothing.
    let mut body = Vec::new();
    if input.take(length).read_to_end(&mut body)? as u64 != length {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok((letter, body))
}

pub fn unexpected_request() -> io::Error {
    io::Error::other(
        "serve-hook got a request that it does not know; \
         HIPKILN_EXE must name the hipkiln that started the build",
    )
}

impl Reply {
    /// Writes to standard output. That only fails if the hook has gone, which the input shows too.
    pub fn send(&self) {
        let message = match self {
            Reply::Warning(text) => message(b'W', text.as_bytes()),
            Reply::Ready { jobs: Some(jobs) } => message(b'R', &jobs.to_le_bytes()),
            Reply::Ready { jobs: None } => message(b'R', &[]),
            Reply::Granted { slot } => message(b'G', &slot.to_le_bytes()),
            Reply::Hit(value) => message(b'H', value),
            Reply::Miss => message(b'M', &[]),
            Reply::Check(value) => message(b'C', value),
            Reply::Trust => message(b'T', &[]),
            Reply::Stored => message(b'S', &[]),
            Reply::NotStored(cause) => message(b'N', cause.as_bytes()),
            Reply::Journaled => message(b'J', &[]),
        };
        let mut output = io::stdout().lock();
        let _ = output.write_all(&message);
        let _ = output.flush();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_is_cut_short_is_never_stored() {
        let whole = message(b'p', &[7; 40]);
        let put = Request::Put {
            key: Digest([7; 32]),
            value: vec![7; 8],
        };
        assert_eq!(Request::read(&mut &whole[..]).unwrap(), Some(put));
        for length in 0..whole.len() {
            assert_eq!(Request::read(&mut &whole[..length]).unwrap(), None);
        }
    }

    #[test]
    fn hostile_hook_requests() {
        let samples = [
            message(b'a', &[]),
            message(b'r', &[1; 16]),
            message(b'g', &[2; 36]),
            message(b'x', &[3; 36]),
            message(b's', b"text"),
            message(b'j', b"\x07\0\0\0\0\0\0\0{\"cached\":true}"),
        ];
        hipkiln_hostile::check(&samples, |mut bytes| {
            matches!(Request::read(&mut bytes), Ok(Some(_)))
        });
    }
}
