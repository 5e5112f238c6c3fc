//! One property for each parser serves as a seeded test and, under `tools/fuzz`, as a fuzz target.
//!
//! `tools/fuzz` finds the targets by their tests' names, which start with `hostile_`.

#[cfg(feature = "libfuzzer")]
mod libfuzzer;

use std::panic::{catch_unwind, resume_unwind};

use fastrand::Rng;

/// Parses some bytes, asserts what must hold of the result, and says whether they were accepted.
pub type Property = fn(&[u8]) -> bool;

const ROUNDS: usize = 4000;

/// The sizes and offsets at which readers go wrong.
const EDGES: [u64; 9] = [
    0,
    1,
    0x7f,
    0xff,
    0xffff,
    0x7fff_ffff,
    0xffff_ffff,
    i64::MAX as u64,
    u64::MAX,
];

/// Holds `property` to the samples, which it must accept, and to damaged copies of them.
pub fn check(samples: &[impl AsRef<[u8]>], property: Property) {
    let samples: Vec<&[u8]> = samples.iter().map(AsRef::as_ref).collect();
    for (number, sample) in samples.iter().enumerate() {
        assert!(property(sample), "sample {number} was refused");
    }
    #[cfg(feature = "libfuzzer")]
    libfuzzer::run(&samples, property);

    let mut random = Rng::with_seed(1);
    for round in 0..ROUNDS {
        let mut bytes = samples[round % samples.len()].to_vec();
        for _ in 0..random.usize(1..5) {
            let other = samples[random.usize(..samples.len())];
            damage(&mut bytes, other, &mut random);
        }
        if let Err(panic) = catch_unwind(|| property(&bytes)) {
            eprintln!("round {round} failed on b\"{}\"", bytes.escape_ascii());
            resume_unwind(panic);
        }
    }
}

fn damage(bytes: &mut Vec<u8>, other: &[u8], random: &mut Rng) {
    let mut span = |len: usize| {
        // Headers and indexes lie at the ends.
        let near = random.usize(..=len.min(256));
        let start = [near, len - near, random.usize(..=len)][random.usize(..3)];
        start..len.min(start + random.usize(..24))
    };
    let (place, piece) = (span(bytes.len()), &other[span(other.len())]);
    let edge = EDGES[random.usize(..EDGES.len())];
    match random.u8(..7) {
        0 => bytes.truncate(place.start),
        1 => drop(bytes.drain(place)),
        2 => drop(bytes.splice(place, piece.iter().copied())),
        3 => drop(bytes.splice(place, edge.to_string().into_bytes())),
        4 => bytes[place]
            .iter_mut()
            .zip(edge.to_le_bytes())
            .for_each(|(byte, new)| *byte = new),
        5 => bytes[place]
            .iter_mut()
            .take(1)
            .for_each(|byte| *byte ^= 1 << random.u8(..8)),
        _ => drop(bytes.splice(
            place.start..place.start,
            "é\\\"\n".bytes().skip(random.usize(..5)),
        )),
    }
}
