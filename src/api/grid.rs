//! The size of a launch, and the check against the limits.

use crate::backend::{DeviceInfo, Function, Shape};
use crate::error::{Result, fail};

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

    /// Its shape for this kernel, if that is within the kernel's and the device's limits.
    #[inline]
    pub(super) fn check(self, function: &Function, device: &DeviceInfo) -> Result<Shape> {
        let block = self.block.unwrap_or([function.max_block.min(256), 1, 1]);
        check_block(block, function.max_block)?;
        let grid = match self.extent {
            Extent::Blocks(blocks) => blocks.map(u64::from),
            Extent::Elements(Some(count)) => [count.div_ceil(block[0].into()), 1, 1],
            Extent::Elements(None) => fail!(Invalid, "the number of elements is out of range"),
        };
        for axis in 0..3 {
            check_axis(axis, grid[axis], block[axis], device)?;
        }
        check_shared_memory(
            self.shared_bytes,
            function.shared_bytes,
            device.shared_bytes,
        )?;
        Ok(Shape {
            grid: grid.map(|blocks| blocks as u32),
            block,
            shared_bytes: self.shared_bytes as u32,
        })
    }
}

#[inline]
fn check_block(block: [u32; 3], most: u32) -> Result<()> {
    let threads: u128 = block.iter().map(|&side| u128::from(side)).product();
    if threads == 0 || threads > most.into() {
        fail!(
            Invalid,
            "a block has {threads} threads, but the kernel takes 1 to {most}"
        );
    }
    Ok(())
}

#[inline]
fn check_axis(axis: usize, blocks: u64, side: u32, device: &DeviceInfo) -> Result<()> {
    let name = ["x", "y", "z"][axis];
    let longest = device.max_block[axis];
    if side > longest {
        fail!(
            Invalid,
            "a block has {side} threads in {name}, over the limit of {longest}"
        );
    }
    let most_blocks = MAX_BLOCKS[axis];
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
    Ok(())
}

#[inline]
fn check_shared_memory(dynamic: usize, fixed: u32, most: u32) -> Result<()> {
    if dynamic.saturating_add(fixed as usize) > most as usize {
        fail!(
            Invalid,
            "a block needs {dynamic} dynamic and {fixed} static bytes of shared memory, but the \
             device has {most}"
        );
    }
    Ok(())
}

fn axes<const N: usize>(given: [u32; N]) -> [u32; 3] {
    const { assert!(N >= 1 && N <= 3, "there are one to three axes") };
    std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(1))
}
