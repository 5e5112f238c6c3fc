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

/// NVIDIA's compute capabilities, which CUDA's users write as bare numbers.
const COMPUTE_CAPABILITIES: &str = "50 52 53 60 61 62 70 72 75 80 86 87 88 89 90 100 101 103 110 \
                                    120 121";

/// The most edits by which a word may differ from the family, or the target, that is suggested.
const MOST_FAMILY_EDITS: usize = 3;
const MOST_TARGET_EDITS: usize = 2;

/// The end of an error message about `word`, which is in lower case.
pub(super) fn advice(word: &str) -> String {
    match likely_family(word).or_else(|| likely_target(word)) {
        Some(target) => format!("did you mean {target}?"),
        None => "targets look like gfx90a, gfx90a:xnack-, gfx1100, sm_90 or host".into(),
    }
}

/// The nearest name of a family, if `word` looks like one: it has an X, or ends as their kinds do.
fn likely_family(word: &str) -> Option<String> {
    let (stem, kind) = word.split_once(['-', '_']).unwrap_or((word, ""));
    let has_wildcard = stem.starts_with("gfx") && stem["gfx".len()..].ends_with('x');
    if !(has_wildcard || word.ends_with("gpu") || kind == "all") {
        return None;
    }
    // A stepping is a hexadecimal digit, so any other letter in its place was meant as the X.
    let lacks_stepping = !stem.ends_with(|c: char| c.is_ascii_hexdigit());
    let mut candidates = Vec::new();
    for name in family::NAMES.iter() {
        if name.len().abs_diff(word.len()) > MOST_FAMILY_EDITS {
            continue;
        }
        let lower = name.to_ascii_lowercase();
        let edits = strsim::damerau_levenshtein(&lower, word);
        if edits <= MOST_FAMILY_EDITS {
            // Of equally near names, the one that starts most like the word is of its generation.
            let shared = common_prefix_len(&lower, word);
            let has_meant_wildcard = lacks_stepping && name.contains('X');
            candidates.push((edits, Reverse(shared), Reverse(has_meant_wildcard), name));
        }
    }
    let (.., name) = candidates.into_iter().min()?;
    Some(name.clone())
}

fn common_prefix_len(a: &str, b: &str) -> usize {
    a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count()
}

fn likely_target(word: &str) -> Option<String> {
    // It may be a whole option, or have features.
    let value = word.rsplit('=').next()?;
    let name = value.split(':').next()?;
    let word = name.replace(['-', '_', '.'], "");

    if let Some(target) = of_product(&word) {
        return Some(target.into());
    }
    if let Some(version) = word.strip_prefix("sm").or(word.strip_prefix("compute")) {
        return of_nvidia_version(version);
    }
    if COMPUTE_CAPABILITIES.split(' ').any(|number| number == word) {
        return of_nvidia_version(&word);
    }
    if word == "cpu" {
        return Some("host".into());
    }
    let digits = word.trim_start_matches("gfx");
    if let Some(processor) = with_decimal_stepping(digits) {
        return Some(processor.to_string());
    }
    if (1..=2).contains(&digits.len()) {
        return of_generation(digits);
    }
    nearest(&word, digits)
}

fn of_product(word: &str) -> Option<&'static str> {
    let mut product = word;
    for brand in ["amd", "instinct", "radeon", "rx"] {
        product = product.trim_start_matches(brand);
    }
    for (target, names) in PRODUCTS {
        if names.split(' ').any(|name| product.starts_with(name)) {
            return Some(target);
        }
    }
    None
}

fn of_nvidia_version(version: &str) -> Option<String> {
    match version.trim_end_matches('a').parse::<u16>() {
        Ok(version @ 50..) => Some(format!("sm_{version}")),
        _ => None,
    }
}

/// 9010 and 90010 are gfx90a with its stepping in decimal.
fn with_decimal_stepping(digits: &str) -> Option<Processor> {
    let number: u32 = digits.parse().ok()?;
    let version = match digits.len() {
        4 => number / 1000 * 10000 + number % 1000,
        5 | 6 => number,
        _ => return None,
    };
    Processor::from_kfd_version(version).filter(|processor| processor.is_known())
}

/// The first processor whose number starts with these digits, and its generic target.
fn of_generation(digits: &str) -> Option<String> {
    let start = format!("gfx{digits}");
    let mut members = known_names();
    members.retain(|name| name.starts_with(&start));
    let first = members.first()?;
    match members.iter().find(|name| name.ends_with("-generic")) {
        Some(generic) => Some(format!("{first}, or {generic} for the family")),
        None => Some(first.clone()),
    }
}

/// The name that is nearest to the word, as it was typed or with one `gfx` before its digits.
fn nearest(word: &str, digits: &str) -> Option<String> {
    let with_gfx = format!("gfx{digits}");
    let edits = |name: &str| {
        let name = name.replace('-', "");
        strsim::damerau_levenshtein(&name, word).min(strsim::damerau_levenshtein(&name, &with_gfx))
    };
    let mut names = known_names();
    names.extend(["host".into(), "native".into()]);
    names.retain(|name| edits(name) <= MOST_TARGET_EDITS);
    names.into_iter().min_by_key(|name| edits(name))
}

fn known_names() -> Vec<String> {
    let processors = Processor::known();
    processors.iter().map(Processor::to_string).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_compute_capability_suggests_nvidias_target() {
        assert_eq!(advice("90"), "did you mean sm_90?");
        assert_eq!(advice("8.6"), "did you mean sm_86?");
        assert_eq!(advice("120"), "did you mean sm_120?");
    }

    #[test]
    fn a_number_of_amds_still_suggests_amds_target() {
        assert_eq!(advice("90a"), "did you mean gfx90a?");
        assert_eq!(advice("942"), "did you mean gfx942?");
        assert_eq!(advice("gfx90"), "did you mean gfx900?");
    }

    #[test]
    fn a_wrong_letter_for_the_wildcard_suggests_the_family() {
        assert_eq!(advice("gfx110y-all"), "did you mean gfx110X-all?");
        assert_eq!(advice("gfx94y-dcgpu"), "did you mean gfx94X-dcgpu?");
    }

    #[test]
    fn a_wrong_stepping_suggests_one_processors_family() {
        assert_eq!(advice("gfx1109-all"), "did you mean gfx1100-all?");
    }
}
