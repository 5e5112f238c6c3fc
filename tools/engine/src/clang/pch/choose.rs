//! Decides when a header is made: once enough compiles have come that could use it.

use std::collections::HashMap;
use std::sync::Arc;

use super::header::{Header, Listing};
use crate::base::digest::Digest;

/// What earlier builds have left of a header.
#[derive(Clone, PartialEq)]
pub enum Known {
    /// It has not been made, and this many compiles could have used it.
    Wanted(u32),
    Stored,
    /// It failed a guard, for this reason.
    Refused(String),
}

#[derive(Default)]
pub struct Choice {
    /// Each header to use, and its users.
    pub headers: Vec<(Header, Vec<usize>)>,
    /// The compiles that get none, and why.
    pub plain: Vec<(usize, String)>,
    /// The keys of headers, and how often each is [`Known::Wanted`] from now on.
    pub wanted: Vec<(Digest, u32)>,
}

/// Making and examining a header costs about four parses of it. A library leaves each user its
/// templates to instantiate, and a small header at the end of a list saves little, so those take
/// more users to repay that.
fn users_needed(header: &Header) -> u32 {
    match header.includes.last().map(|include| include.listing) {
        Some(Listing::Named) => 2,
        None | Some(Listing::Runtime) => 3,
        Some(Listing::Library) => 6,
        Some(Listing::Small) => 16,
    }
}

/// `candidates` has for each compile the headers that it could use, of which each extends the one
/// before by one include. A compile gets the longest that exists or has enough users.
pub fn choose(
    mut candidates: Vec<Vec<Header>>,
    mut look_up: impl FnMut(&Header) -> Known,
) -> Choice {
    let mut memo: HashMap<(Digest, Arc<str>), Known> = HashMap::new();
    let mut known = |header: &Header| {
        memo.entry((header.key(), header.dir.clone()))
            .or_insert_with(|| look_up(header))
            .clone()
    };

    let mut refusals = HashMap::new();
    for (compile, headers) in candidates.iter_mut().enumerate() {
        for (length, header) in headers.iter().enumerate() {
            if let Known::Refused(why) = known(header) {
                refusals.insert(compile, why);
                headers.truncate(length);
                break;
            }
        }
    }

    let mut choice = Choice::default();
    let mut served = vec![false; candidates.len()];
    let longest = candidates.iter().map(Vec::len).max().unwrap_or(0);
    for length in (1..=longest).rev() {
        for (header, users) in take_longest(&mut candidates, length) {
            if let Known::Wanted(earlier) = known(&header) {
                let times = earlier.saturating_add(users.len() as u32);
                choice.wanted.push((header.key(), times));
                if times < users_needed(&header) {
                    continue;
                }
            }
            for &compile in &users {
                candidates[compile].clear();
                served[compile] = true;
            }
            choice.headers.push((header, users));
        }
    }
    for compile in (0..served.len()).filter(|&compile| !served[compile]) {
        let why = refusals.remove(&compile);
        choice.plain.push((
            compile,
            why.unwrap_or("too few compiles would share one".into()),
        ));
    }
    choice
}

/// Takes the last header from each compile that has this many left, and gives each with its users.
fn take_longest(candidates: &mut [Vec<Header>], length: usize) -> Vec<(Header, Vec<usize>)> {
    let mut groups: Vec<(Header, Vec<usize>)> = Vec::new();
    let mut places = HashMap::new();
    for (compile, headers) in candidates.iter_mut().enumerate() {
        if headers.len() != length {
            continue;
        }
        let header = headers.remove(length - 1);
        let place = *places
            .entry((header.key(), header.dir.clone()))
            .or_insert(groups.len());
        match groups.get_mut(place) {
            Some((shared, users)) => {
                shared.unseen.extend(header.unseen);
                users.push(compile);
            }
            None => groups.push((header, vec![compile])),
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clang::pch::header::LeadingInclude;
    use crate::clang::recipe::{Pipeline, Recipe, Step};

    /// Each compile is a list of includes of one letter. A capital is HIP's runtime, `l` is a
    /// library, and `n` is named.
    fn chosen(compiles: &[&str], known: impl Fn(&str) -> Known) -> Vec<String> {
        let steps = vec![Step {
            program: "clang".into(),
            args: Vec::new(),
        }];
        let pipeline = Pipeline {
            steps,
            ..Pipeline::default()
        };
        let wrapper = Header {
            recipe: Arc::new(Recipe::with_key(pipeline, Vec::new(), Digest::default())),
            dir: "/".into(),
            defines: Vec::new(),
            includes: Vec::new(),
            unseen: Default::default(),
        };
        let mut candidates = Vec::new();
        for letters in compiles {
            let mut headers = vec![wrapper.clone()];
            for letter in letters.chars() {
                let listing = match letter {
                    'n' => Listing::Named,
                    'l' => Listing::Library,
                    'A'..='Z' => Listing::Runtime,
                    _ => Listing::Small,
                };
                let mut header = headers[headers.len() - 1].clone();
                header.includes.push(LeadingInclude {
                    name: letter.into(),
                    path: letter.into(),
                    listing,
                    after: Vec::new(),
                    holds: 0,
                });
                headers.push(header);
            }
            candidates.push(headers);
        }
        let letters = |header: &Header| header.includes.iter().map(|it| &*it.name).collect();
        let letters: &dyn Fn(&Header) -> String = &letters;
        let choice = choose(candidates, |header| known(&letters(header)));
        choice
            .headers
            .iter()
            .map(|(it, users)| format!("{}: {users:?}", letters(it)))
            .collect()
    }

    #[test]
    fn compiles_share_the_longest_run_that_has_enough_users() {
        let never = |_: &str| Known::Wanted(0);
        assert_eq!(chosen(&["AB", "AC", "AD"], never), ["A: [0, 1, 2]"]);
        assert_eq!(chosen(&["AB", "AB", "AB", "A"], never), ["AB: [0, 1, 2]"]);
        assert_eq!(chosen(&["An", "An"], never), ["An: [0, 1]"]);
        assert!(chosen(&["A", "A"], never).is_empty());
    }

    #[test]
    fn a_small_header_at_the_end_needs_many_users() {
        assert_eq!(chosen(&["Ab"; 3], |_| Known::Wanted(0)), ["A: [0, 1, 2]"]);
        assert_eq!(chosen(&["Ab"; 3], |_| Known::Wanted(13)), ["Ab: [0, 1, 2]"]);
    }

    #[test]
    fn a_library_needs_six_users() {
        assert_eq!(chosen(&["Al"; 3], |_| Known::Wanted(2)), ["A: [0, 1, 2]"]);
        assert_eq!(chosen(&["Al"; 3], |_| Known::Wanted(3)), ["Al: [0, 1, 2]"]);
    }

    #[test]
    fn a_stored_header_serves_a_lone_compile() {
        let known = |letters: &str| {
            if letters == "A" {
                Known::Stored
            } else {
                Known::Wanted(0)
            }
        };
        assert_eq!(chosen(&["AB"], known), ["A: [0]"]);
    }

    #[test]
    fn nothing_that_extends_a_refused_header_is_made() {
        let known = |letters: &str| match letters {
            "AB" => Known::Refused("no".into()),
            _ => Known::Wanted(0),
        };
        assert_eq!(chosen(&["ABC"; 3], known), ["A: [0, 1, 2]"]);
    }
}
