//! Guesses which target a mistake was meant to be.

use std::cmp::Reverse;

use hipkiln_object::Processor;

use super::family;

/// The starts of product and architecture names, in lower case and without separators.
const PRODUCTS: [(&str, &str); 10] = [
    ("gfx906", "mi50 mi60 vii vega20"),
    ("gfx908", "mi100 cdna1"),
    ("gfx90a", "mi200 mi210 mi250 cdna2"),
    ("gfx942", "mi300 mi308 mi325 cdna3"),
    ("gfx950", "mi350 mi355 cdna4"),
    ("gfx1030", "6800 6900 6950 w6800 navi21 rdna2"),
    ("gfx1100", "7900 w7900 w7800 navi31 rdna3"),
    ("gfx1101", "7800 7700 w7700 navi32"),
    ("gfx1201", "9070 r9700 navi48 rdna4"),
    ("gfx1250", "mi450 mi455"),
];

/// The end of an error message about `word`, which is in lower case.
pub(super) fn advice(word: &str) -> String {
    match likely_family(word).or_else(|| likely(word)) {
        Some(target) => format!("did you mean {target}?"),
        None => "targets look like gfx90a, gfx90a:xnack-, gfx1100, sm_90 or host".into(),
    }
}

/// The nearest name of a family, if `word` looks like one: it has an X, or ends as their kinds do.
fn likely_family(word: &str) -> Option<String> {
    let (name, kind) = word.split_once(['-', '_']).unwrap_or((word, ""));
    let has_wildcard = name
        .strip_prefix("gfx")
        .is_some_and(|digits| digits.ends_with('x'));
    if !(has_wildcard || word.ends_with("gpu") || kind == "all") {
        return None;
    }
    // Of equally near names, the one that starts most like the word is of the same generation.
    let rank = |name: &'static String| {
        let lower = name.to_ascii_lowercase();
        let shared = lower
            .bytes()
            .zip(word.bytes())
            .take_while(|(a, b)| a == b)
            .count();
        (
            strsim::damerau_levenshtein(&lower, word),
            Reverse(shared),
            name,
        )
    };
    let near = family::NAMES
        .iter()
        .filter(|name| name.len().abs_diff(word.len()) <= 3);
    let (distance, _, name) = near.map(rank).min()?;
    (distance <= 3).then(|| name.clone())
}

fn likely(word: &str) -> Option<String> {
    let word = word
        .rsplit('=')
        .next()?
        .split(':')
        .next()?
        .replace(['-', '_', '.'], "");
    let strip = |word, starts: &[&str]| {
        starts
            .iter()
            .fold(word, |w: &str, s| w.trim_start_matches(s))
    };
    let product = strip(&word, &["amd", "instinct", "radeon", "rx"]);
    let is_product = |names: &str| names.split(' ').any(|name| product.starts_with(name));
    if let Some((target, _)) = PRODUCTS.iter().find(|(_, names)| is_product(names)) {
        return Some(target.to_string());
    }
    if let Some(version) = word.strip_prefix("sm").or(word.strip_prefix("compute")) {
        return Some(format!(
            "sm_{}",
            version
                .trim_end_matches('a')
                .parse::<u16>()
                .ok()
                .filter(|v| *v >= 50)?
        ));
    }
    if word == "cpu" {
        return Some("host".into());
    }
    // 9010 and 90010 are gfx90a with its stepping in decimal.
    let digits = strip(&word, &["gfx"]);
    let decimal = match (digits.len(), digits.parse::<u32>()) {
        (4, Ok(number)) => Processor::from_kfd_version(number / 1000 * 10000 + number % 1000),
        (5 | 6, Ok(number)) => Processor::from_kfd_version(number),
        _ => None,
    };
    if let Some(processor) = decimal.filter(|processor| processor.is_known()) {
        return Some(processor.to_string());
    }
    let names: Vec<String> = Processor::known()
        .iter()
        .map(Processor::to_string)
        .collect();
    let typed = format!("gfx{digits}");
    if (1..=2).contains(&digits.len()) {
        let members: Vec<_> = names
            .iter()
            .filter(|name| name.starts_with(&typed))
            .collect();
        let generic = members.iter().find(|name| name.ends_with("-generic"));
        let family = generic.map_or(String::new(), |generic| {
            format!(", or {generic} for the family")
        });
        return Some(format!("{}{family}", members.first()?));
    }
    let distance = |name: &str| {
        let name = name.replace('-', "");
        [&typed, &word]
            .map(|typed| strsim::damerau_levenshtein(&name, typed))
            .into_iter()
            .min()
    };
    let words = ["host", "native"].map(String::from);
    names
        .into_iter()
        .chain(words)
        .filter(|name| distance(name) <= Some(2))
        .min_by_key(|name| distance(name))
}
