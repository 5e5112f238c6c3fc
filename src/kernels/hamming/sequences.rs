//! Lists of sequences, in the layout of Arrow's large strings.

use std::num::NonZero;
use std::ops::Range;
use std::thread;

use crate::error::fail;
use crate::kernels::host_memory::with_capacity;
use crate::{Error, ErrorKind, Result, Slice};

/// The most sequences in a list, and symbols in a sequence.
pub(super) const MOST: usize = i32::MAX as usize;

/// A list of sequences, stored end to end.
///
/// scirpy's `sequence_dist` compares them [in upper case](Sequences::make_uppercase), and its
/// `pp.ir_dist` compares the [distinct ones](Sequences::unique) of those.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sequences {
    bytes: Vec<u8>,
    offsets: Vec<u64>,
}

/// A list of sequences on a device, in the layout of [`Sequences`].
#[derive(Clone, Copy)]
pub struct DeviceSequences<'a> {
    pub(super) bytes: Slice<'a, u8>,
    pub(super) offsets: Slice<'a, u64>,
}

impl Sequences {
    /// An empty list.
    pub fn new() -> Sequences {
        Sequences::with_room(0, 0)
    }

    fn with_room(count: usize, bytes: usize) -> Sequences {
        let mut offsets = with_capacity(count.saturating_add(1));
        offsets.push(0);
        Sequences {
            bytes: with_capacity(bytes),
            offsets,
        }
    }

    /// Adds a sequence at the end.
    pub fn push(&mut self, sequence: impl AsRef<[u8]>) {
        self.bytes.extend_from_slice(sequence.as_ref());
        self.offsets.push(self.bytes.len() as u64);
    }

    /// The number of sequences.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Whether there is no sequence.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The sequences, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.at(index))
    }

    /// All their symbols.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Where each starts among the bytes, and the last one ends.
    pub fn offsets(&self) -> &[u64] {
        &self.offsets
    }

    /// Turns `a` to `z` into upper case.
    pub fn make_uppercase(&mut self) {
        self.bytes.make_ascii_uppercase();
    }

    /// The distinct sequences, sorted by byte value.
    pub fn unique(&self) -> Sequences {
        let mut keyed = with_capacity::<Keyed>(self.len());
        keyed.extend(self.iter().map(|sequence| (head(sequence), sequence)));
        let threads = thread::available_parallelism().map_or(1, NonZero::get);
        sort(&mut keyed, threads);
        keyed.dedup();
        let mut unique = Sequences::with_room(keyed.len(), self.bytes.len());
        for (head, sequence) in keyed {
            // Most sequences are within their head, which saves looking them up.
            unique.push(head.to_be_bytes().get(..sequence.len()).unwrap_or(sequence));
        }
        unique
    }

    fn at(&self, index: usize) -> &[u8] {
        &self.bytes[self.offsets[index] as usize..self.offsets[index + 1] as usize]
    }

    pub(super) fn part(&self, range: Range<usize>) -> Sequences {
        range.map(|index| self.at(index)).collect()
    }

    /// Says what the kernels would, but with an index into the whole list and not into a piece.
    pub(super) fn check(&self, side: &str) -> Result<()> {
        check_count(self.len(), side)?;
        if !self.bytes.is_ascii() {
            let index = self.iter().take_while(|it| it.is_ascii()).count();
            return Err(not_ascii(side, index));
        }
        Ok(())
    }
}

/// A sequence behind its [`head`], which settles most comparisons.
type Keyed<'a> = (u128, &'a [u8]);

/// The first 16 bytes as a number.
fn head(sequence: &[u8]) -> u128 {
    let mut head = [0; 16];
    let len = sequence.len().min(16);
    head[..len].copy_from_slice(&sequence[..len]);
    u128::from_be_bytes(head)
}

fn sort(keyed: &mut [Keyed], threads: usize) {
    if threads < 2 || keyed.len() < 1 << 14 {
        return keyed.sort_unstable();
    }
    let (low, _, high) = keyed.select_nth_unstable(keyed.len() / threads * (threads / 2));
    let is_shared = thread::scope(|scope| {
        let other = thread::Builder::new().spawn_scoped(scope, || sort(low, threads / 2));
        sort(high, threads.div_ceil(2));
        other.is_ok()
    });
    if !is_shared {
        low.sort_unstable();
    }
}

pub(super) fn check_count(count: usize, side: &str) -> Result<()> {
    if count > MOST {
        fail!(
            Invalid,
            "there are {count} {side}s, over the limit of {MOST}: split the list"
        );
    }
    Ok(())
}

pub(super) fn not_ascii(side: &str, index: usize) -> Error {
    ErrorKind::Invalid.error(format_args!(
        "the sequence of {side} {index} holds a symbol that is not ASCII"
    ))
}

impl Default for Sequences {
    fn default() -> Sequences {
        Sequences::new()
    }
}

impl<S: AsRef<[u8]>> FromIterator<S> for Sequences {
    fn from_iter<I: IntoIterator<Item = S>>(sequences: I) -> Sequences {
        let sequences = sequences.into_iter();
        // Most receptors' junctions fit, and room that is never touched costs nothing.
        let count = sequences.size_hint().0;
        let mut all = Sequences::with_room(count, count.saturating_mul(20));
        for sequence in sequences {
            all.push(sequence);
        }
        all
    }
}

impl<'a> DeviceSequences<'a> {
    /// Sequence `i` is `bytes[offsets[i]..offsets[i + 1]]`. A run checks the offsets.
    pub fn new(
        bytes: impl Into<Slice<'a, u8>>,
        offsets: impl Into<Slice<'a, u64>>,
    ) -> DeviceSequences<'a> {
        DeviceSequences {
            bytes: bytes.into(),
            offsets: offsets.into(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.offsets.len().saturating_sub(1)
    }
}

impl std::fmt::Debug for DeviceSequences<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} sequences on {}",
            self.len(),
            self.bytes.memory.device
        )
    }
}
