//! Reads `MAKEFLAGS`.

pub(crate) mod merge;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct MakeFlags {
    pub auth: Option<Auth>,
    /// `-jN`, with `usize::MAX` for a bare `-j`.
    pub jobs: Option<usize>,
    pub dry_run: bool,
}

/// Where the jobserver is said to be.
#[derive(Debug, PartialEq)]
pub(crate) enum Auth {
    Pipe(i32, i32),
    Fifo(PathBuf),
    Unreadable,
}

pub(crate) fn parse(text: &OsStr) -> MakeFlags {
    let mut flags = MakeFlags::default();
    // After `--` come variable definitions, which may hold anything.
    let words = words(text.as_bytes());
    for (index, word) in words.iter().take_while(|word| *word != b"--").enumerate() {
        let auth = [&b"--jobserver-auth="[..], b"--jobserver-fds="];
        if let Some(value) = auth.iter().find_map(|option| word.strip_prefix(*option)) {
            flags.auth = Some(parse_auth(value));
        } else if let Some(count) = word.strip_prefix(b"--jobs=").or(word.strip_prefix(b"-j")) {
            let next = || number(words.get(index + 1)?);
            let count = if count.is_empty() {
                next().or(Some(usize::MAX))
            } else {
                number(count)
            };
            flags.jobs = count.filter(|&count| count > 0);
        } else if index == 0 && word.iter().all(u8::is_ascii_alphabetic) {
            flags.dry_run = word.iter().any(|letter| b"nqt".contains(letter));
        }
    }
    flags
}

fn parse_auth(value: &[u8]) -> Auth {
    if let Some(path) = value.strip_prefix(b"fifo:") {
        return Auth::Fifo(OsString::from_vec(path.to_vec()).into());
    }
    let mut parts = value.splitn(2, |&byte| byte == b',').map(number);
    match (parts.next().flatten(), parts.next().flatten()) {
        (Some(read), Some(write)) => Auth::Pipe(read, write),
        _ => Auth::Unreadable,
    }
}

fn number<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    std::str::from_utf8(digits).ok()?.parse().ok()
}

/// Splits at blanks, except those that a backslash protects.
fn words(text: &[u8]) -> Vec<Vec<u8>> {
    let mut words = vec![Vec::new()];
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        let last = words.len() - 1;
        match byte {
            b' ' | b'\t' => words.push(Vec::new()),
            b'\\' => words[last].extend(bytes.next()),
            _ => words[last].push(byte),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> MakeFlags {
        parse(text.as_ref())
    }

    #[test]
    fn every_form_of_jobserver_is_found() {
        assert_eq!(
            read(" -j4 --jobserver-auth=3,4").auth,
            Some(Auth::Pipe(3, 4))
        );
        assert_eq!(read("--jobserver-fds=5,6 -j").auth, Some(Auth::Pipe(5, 6)));
        assert_eq!(
            read(r"--jobserver-auth=fifo:/a\ b").auth,
            Some(Auth::Fifo("/a b".into()))
        );
        assert_eq!(
            read("--jobserver-auth=3,4 --jobserver-auth=5,6").auth,
            Some(Auth::Pipe(5, 6))
        );
        assert_eq!(read("--jobserver-auth=3").auth, Some(Auth::Unreadable));
    }

    #[test]
    fn variable_definitions_are_not_flags() {
        assert_eq!(
            read(r" -- X=a\ -j9 --jobserver-auth=3,4"),
            MakeFlags::default()
        );
        assert_eq!(read("CC=clang"), MakeFlags::default());
    }

    #[test]
    fn job_counts_and_dry_runs() {
        assert_eq!(read("k -j3").jobs, Some(3));
        assert_eq!(read("-j 5").jobs, Some(5));
        assert_eq!(read(" -j").jobs, Some(usize::MAX));
        assert_eq!(read("-j0").jobs, None);
        assert!(read("kn -j2").dry_run);
        assert!(!read(" --no-print-directory").dry_run);
    }

    #[test]
    fn hostile_makeflags() {
        let samples = [
            r"kn -j4 --jobserver-auth=3,4 -- X=a\ b",
            r"-j 2 --jobserver-auth=fifo:/a\ b",
        ];
        hipkiln_hostile::check(&samples, |bytes| {
            let flags = parse(OsStr::from_bytes(bytes));
            assert_ne!(flags.jobs, Some(0));
            // No definition, whatever it holds, is taken for a flag.
            let defined = [b"-j3 -- ", bytes].concat();
            let only_jobs = MakeFlags {
                jobs: Some(3),
                ..MakeFlags::default()
            };
            assert_eq!(parse(OsStr::from_bytes(&defined)), only_jobs);
            flags.auth.is_some()
        });
    }
}
