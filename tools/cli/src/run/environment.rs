//! The variables that `hipkiln run` gives its command.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::Command;

use anyhow::Context;
use hipkiln_io::environment::get;
use hipkiln_jobs::{Form, Pool};

/// The journal's name in the run's temporary folder.
pub const JOURNAL: &str = "journal";

/// Offers the jobserver, the memory budget and the journal.
pub fn prepare(
    command: &mut Command,
    pool: &Pool,
    form: Form,
    folder: &Path,
    exe: &Path,
) -> anyhow::Result<()> {
    pool.offer(command, form)
        .context("cannot offer the jobserver")?;
    let offered = command
        .get_envs()
        .find_map(|(name, value)| value.filter(|_| name == "MAKEFLAGS"));
    if let (Some(outer), Some(offered)) = (get("MAKEFLAGS"), offered) {
        let flags = merge_flags(outer.as_bytes(), offered.as_bytes());
        command.env("MAKEFLAGS", OsString::from_vec(flags));
    }
    let empty_file = |name: &str| {
        let path = std::path::absolute(folder.join(name))?;
        File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
        anyhow::Ok(path)
    };
    if get("HIPKILN_BUDGET").is_none() {
        // Whatever an ancestor holds, it is no part of this new budget.
        command
            .env("HIPKILN_BUDGET", empty_file("budget")?)
            .env_remove("HIPKILN_BUDGET_HELD");
    }
    command
        .env("HIPKILN_MEMORY", pool.memory().to_string())
        .env("HIPKILN_EXE", exe)
        .env("HIPKILN_JOURNAL", empty_file(JOURNAL)?)
        .env_remove("HIPKILN_REPORT");
    Ok(())
}

/// An outer make's options and definitions, with the offered jobserver in place of its own.
fn merge_flags(outer: &[u8], offered: &[u8]) -> Vec<u8> {
    let (mut options, definitions) = split_flags(outer);
    let mut after_bare_j = false;
    options.retain(|word| {
        let count = after_bare_j && word.iter().all(u8::is_ascii_digit);
        after_bare_j = *word == b"-j";
        !(count || word.starts_with(b"-j") || word.starts_with(b"--jobs"))
    });
    let (our_options, mut after) = split_flags(offered);
    after.extend(
        definitions
            .into_iter()
            .filter(|word| !word.starts_with(b"--jobserver-")),
    );
    // Only the first word may be a group of letters, and make starts with a blank if it has none.
    if options.first().is_none_or(|word| word.starts_with(b"-")) {
        options.insert(0, b"");
    }
    options.extend(our_options);
    if !after.is_empty() {
        options.push(b"--");
    }
    [options, after].concat().join(&b' ')
}

/// The words before `--` and those after it, still escaped.
fn split_flags(text: &[u8]) -> (Vec<&[u8]>, Vec<&[u8]>) {
    let mut escaped = false;
    let ends_word = |&byte: &u8| {
        let ends = byte == b' ' && !escaped;
        escaped = byte == b'\\' && !escaped;
        ends
    };
    let mut words = text.split(ends_word).filter(|word| !word.is_empty());
    (
        words.by_ref().take_while(|word| *word != b"--").collect(),
        words.collect(),
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_outer_makes_flags_survive_but_for_its_jobserver() {
        let merge = |outer: &str, offered: &str| {
            String::from_utf8(super::merge_flags(outer.as_bytes(), offered.as_bytes())).unwrap()
        };
        assert_eq!(
            merge(
                r"ks -j8 --jobserver-auth=3,4 -- --jobserver-auth=fifo:/o X=a\ -j9",
                " -j2 A -- B"
            ),
            r"ks -j2 A -- B X=a\ -j9"
        );
        assert_eq!(merge("-j 8 --warn", " -j2 A"), " --warn -j2 A");
    }
}
