//! The size of a launch, and the check against the limits.

use crate::Result;
use crate::backend::{Function, Info};
use crate::error::fail;

/// The most blocks on each axis. With the limit on threads, what every back end can run.
const MAX_BLOCKS: [u64; 3] = [(1 << 31) - 1, 65_535, 65_535];
/// The most threads on each axis. Above it, some HIP releases cut a grid short in silence.
const MAX_THREADS: u64 = u32::MAX as u64;

/// How many threads a launch has, in what blocks, with how much dynamic shared memory.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    extent: Extent,
    block: Option<[u32; 3]>,
    shared_bytes: usize,
}

#[derive(Clone, Copy, Debug)]
enum Extent {
    /// `None` if the number was negative.
    Elements(Option<u64>),
    Blocks([u32; 3]),
}

/// A grid as a driver takes it.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

impl Grid {
    /// At least one thread for each element, in blocks of 256, or of the kernel's bound if lower.
    ///
    /// With no elements, a launch does nothing.
    pub fn elements(count: impl TryInto<u64>) -> Grid {
        Grid {
            extent: Extent::Elements(count.try_into().ok()),
            block: None,
            shared_bytes: 0,
        }
    }

    /// So many blocks of so many threads, each on one to three axes.
    pub fn new<const N: usize, const M: usize>(blocks: [u32; N], threads: [u32; M]) -> Grid {
        Grid {
            extent: Extent::Blocks(axes(blocks)),
            block: Some(axes(threads)),
            shared_bytes: 0,
        }
    }

    /// Sets the threads in a block, on one axis.
    pub fn block(self, threads: u32) -> Grid {
        Grid {
            block: Some([threads, 1, 1]),
            ..self
        }
    }

    /// Sets the size of each block's `extern __shared__` memory.
    pub fn shared_bytes(self, shared_bytes: usize) -> Grid {
        Grid {
            shared_bytes,
            ..self
        }
    }

    #[inline]
    pub(crate) fn check(self, function: &Function, device: &Info) -> Result<Shape> {
        let block = self.block.unwrap_or([function.max_block.min(256), 1, 1]);
        let threads: u128 = block.iter().map(|&side| u128::from(side)).product();
        if threads == 0 || threads > function.max_block.into() {
            let most = function.max_block;
            fail!(
                Invalid,
                "a block has {threads} threads, but the kernel takes 1 to {most}"
            );
        }
        let grid = match self.extent {
            Extent::Blocks(blocks) => blocks.map(u64::from),
            Extent::Elements(Some(count)) => [count.div_ceil(block[0].into()), 1, 1],
            Extent::Elements(None) => fail!(Invalid, "the number of elements is out of range"),
        };
        for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
            let (blocks, side) = (grid[axis], block[axis]);
            let (most_blocks, longest) = (MAX_BLOCKS[axis], device.max_block[axis]);
            if side > longest {
                fail!(
                    Invalid,
                    "a block has {side} threads in {name}, over the limit of {longest}"
                );
            }
            if blocks > most_blocks {
                fail!(
                    Invalid,
                    "the grid has {blocks} blocks in {name}, over the limit of {most_blocks}"
                );
            }
            let threads = blocks * u64::from(side);
            if threads > MAX_THREADS {
                fail!(
                    Invalid,
                    "the grid has {threads} threads in {name}, over the limit of {MAX_THREADS}"
                );
            }
        }
        let (dynamic, fixed, most) = (
            self.shared_bytes,
            function.shared_bytes,
            device.shared_bytes,
        );
        if dynamic.saturating_add(fixed as usize) > most as usize {
            fail!(
                Invalid,
                "a block needs {dynamic} dynamic and {fixed} static bytes of shared memory, but \
                 the device has {most}"
            );
        }
        Ok(Shape {
            grid: grid.map(|blocks| blocks as u32),
            block,
            shared_bytes: dynamic as u32,
        })
    }
}

fn axes<const N: usize>(given: [u32; N]) -> [u32; 3] {
    const { assert!(N >= 1 && N <= 3, "there are one to three axes") };
    std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(1))
}
