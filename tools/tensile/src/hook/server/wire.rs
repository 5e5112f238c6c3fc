//! The messages between the hook and its server. `connection.py` is the other end.
//!
//! A message is a letter for its kind, the length of its body in eight bytes, and the body.
//! Numbers in a body take eight bytes too. All are little-endian.

use std::io::{self, Read, Write};

#[derive(Debug, PartialEq)]
pub enum Request {
    /// Asks for a slot, which is the right to run one more task.
    Acquire,
    /// Gives a slot back. The peak is 0 if its task was not measured.
    Release {
        slot: u64,
        peak_rss_bytes: u64,
    },
    Get {
        key: [u8; 32],
    },
    Put {
        key: [u8; 32],
        value: Vec<u8>,
    },
}

pub enum Reply<'a> {
    /// Comes before [`Reply::Ready`], for Python to print once however many servers it starts.
    Warning(&'a str),
    /// Ends the start-up. The number is the job limit, or the share of hits to check.
    Ready(f64),
    Granted {
        slot: u64,
    },
    Hit(&'a [u8]),
    Miss,
    Stored,
    NotStored(&'a str),
}

impl Request {
    /// The next request, or `None` if the hook has gone, even in the middle of a message.
    pub fn read(input: &mut impl Read) -> io::Result<Option<Request>> {
        let (kind, body) = match read_message(input) {
            Ok(message) => message,
            Err(error) => match error.kind() {
                io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => return Ok(None),
                _ => return Err(error),
            },
        };
        Request::decode(kind, &body)
            .map(Some)
            .ok_or_else(unexpected_request)
    }

    fn decode(kind: u8, body: &[u8]) -> Option<Request> {
        match kind {
            b'a' if body.is_empty() => Some(Request::Acquire),
            b'r' => {
                let (slot, peak) = body.split_first_chunk()?;
                let peak_rss_bytes = u64::from_le_bytes(peak.try_into().ok()?);
                Some(Request::Release {
                    slot: u64::from_le_bytes(*slot),
                    peak_rss_bytes,
                })
            }
            b'g' => Some(Request::Get {
                key: body.try_into().ok()?,
            }),
            b'p' => {
                let (key, value) = body.split_first_chunk()?;
                Some(Request::Put {
                    key: *key,
                    value: value.to_vec(),
                })
            }
            _ => None,
        }
    }
}

fn read_message(input: &mut impl Read) -> io::Result<(u8, Vec<u8>)> {
    let mut header = [0; 9];
    input.read_exact(&mut header)?;
    let [kind, length @ ..] = header;
    let length = u64::from_le_bytes(length);
    // The body grows as it arrives, so a wrong length allocates nothing.
    let mut body = Vec::new();
    if input.take(length).read_to_end(&mut body)? as u64 != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok((kind, body))
}

pub fn unexpected_request() -> io::Error {
    io::Error::other(
        "serve-hook got a request that it does not know; \
         HIPKILN_EXE must name the hipkiln that started the build",
    )
}

impl Reply<'_> {
    /// Writes to standard output. That only fails if the hook has gone, which the input shows too.
    pub fn send(&self) {
        let (kind, body): (u8, &[u8]) = match *self {
            Reply::Warning(text) => (b'W', text.as_bytes()),
            Reply::Ready(number) => (b'R', &number.to_le_bytes()),
            Reply::Granted { slot } => (b'G', &slot.to_le_bytes()),
            Reply::Hit(value) => (b'H', value),
            Reply::Miss => (b'M', &[]),
            Reply::Stored => (b'S', &[]),
            Reply::NotStored(cause) => (b'N', cause.as_bytes()),
        };
        let message = [&[kind], &(body.len() as u64).to_le_bytes()[..], body].concat();
        let mut output = io::stdout().lock();
        let _ = output.write_all(&message);
        let _ = output.flush();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(kind: u8, body: &[u8]) -> Vec<u8> {
        [&[kind], &(body.len() as u64).to_le_bytes()[..], body].concat()
    }

    #[test]
    fn a_value_that_is_cut_short_is_never_stored() {
        let whole = message(b'p', &[7; 40]);
        let put = Request::Put {
            key: [7; 32],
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
            message(b'g', &[2; 32]),
        ];
        hipkiln_hostile::check(&samples, |mut bytes| {
            matches!(Request::read(&mut bytes), Ok(Some(_)))
        });
    }
}
