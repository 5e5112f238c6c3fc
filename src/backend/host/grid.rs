//! Runs the blocks of a kernel that synchronises its grid.
//!
//! A block's shared memory and the stacks of its threads belong to one CPU thread, so each block
//! gets its own. Only a few of them run at a time, in the order of their blocks.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use super::stream::STACK_BYTES;
use crate::error::{Error, Result};
use crate::sync::lock;

const UNEVEN: &CStr = c"its block waits for the grid, but another block has returned: every block \
    must reach the grid's barrier equally often";

/// The barrier of one launch.
struct Barrier {
    /// How many blocks may run at a time.
    width: usize,
    state: Mutex<Progress>,
    /// For each block: it may be its turn.
    turns: Vec<Condvar>,
}

#[derive(Default)]
struct Progress {
    /// How often any block has come to the barrier, or has returned.
    stops: usize,
    /// The round in which the first block returned. It is the last.
    last_round: Option<usize>,
    /// Whether a block never started, so that none may.
    is_cancelled: bool,
}

/// One block's part in the barrier.
pub(super) struct Block<'a> {
    barrier: &'a Barrier,
    pub number: usize,
    /// Whether it has waited for a block that had ended.
    is_abandoned: Cell<bool>,
}

/// Calls `run` for each block, and gives its messages in the order of the blocks. But the failure
/// of one block comes before those of the others, which waited for it in vain.
pub(super) fn run(
    blocks: usize,
    width: usize,
    run: impl Fn(&Block) -> Option<String> + Sync,
) -> Result<Vec<String>> {
    let barrier = Barrier {
        width,
        state: Mutex::default(),
        turns: (0..blocks).map(|_| Condvar::new()).collect(),
    };
    let messages = Mutex::new(BTreeMap::new());
    let work = |number| {
        let block = Block {
            barrier: &barrier,
            number,
            is_abandoned: Cell::new(false),
        };
        if block.wait_for_turn(lock(&barrier.state), 0).is_cancelled {
            return;
        }
        if let Some(message) = run(&block) {
            lock(&messages).insert((block.is_abandoned.get(), number), message);
        }
        block.end();
    };
    thread::scope(|scope| {
        // No block starts before all have a thread.
        let mut state = lock(&barrier.state);
        for number in 0..blocks {
            let started = thread::Builder::new()
                .name("hipkiln-block".into())
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, move || work(number));
            if let Err(cause) = started {
                state.is_cancelled = true;
                return Err(Error::no_thread(cause));
            }
        }
        Ok(())
    })?;
    let messages = std::mem::take(&mut *lock(&messages));
    Ok(messages.into_values().collect())
}

impl Block<'_> {
    /// `sync_grid` of `hipkiln/host_launch.h`.
    pub(super) extern "C" fn sync_grid(block: &Block) -> *const c_char {
        let mut state = lock(&block.barrier.state);
        // A kernel that goes on after a failure must not take another block's turn.
        let round = state.stops / block.barrier.turns.len();
        if state.last_round.is_some_and(|last| last < round) {
            return block.abandon();
        }
        block.barrier.count_stop(&mut state);
        let state = block.wait_for_turn(state, round + 1);
        match state.last_round {
            Some(last) if last <= round => block.abandon(),
            _ => std::ptr::null(),
        }
    }

    fn abandon(&self) -> *const c_char {
        self.is_abandoned.set(true);
        UNEVEN.as_ptr()
    }

    fn end(&self) {
        let mut state = lock(&self.barrier.state);
        let round = state.stops / self.barrier.turns.len();
        let last_round = *state.last_round.get_or_insert(round);
        if last_round == round {
            self.barrier.count_stop(&mut state);
        }
    }

    fn wait_for_turn<'a>(
        &self,
        state: MutexGuard<'a, Progress>,
        round: usize,
    ) -> MutexGuard<'a, Progress> {
        let Barrier { width, turns, .. } = self.barrier;
        let start = round * turns.len();
        let must_wait = |state: &mut Progress| {
            if state.is_cancelled {
                return false;
            }
            if state.stops < start {
                return true;
            }
            // After the last round the blocks that are left only end, and need no turns.
            let is_over = state.last_round.is_some_and(|last| last < round);
            !is_over && state.stops - start + width <= self.number
        };
        turns[self.number]
            .wait_while(state, must_wait)
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl Barrier {
    /// Notes that a block has ended its turn, and wakes those whose turn comes by that.
    fn count_stop(&self, state: &mut Progress) {
        state.stops += 1;
        let stopped = state.stops % self.turns.len();
        let woken = match (stopped, state.last_round) {
            (0, Some(_)) => 0..self.turns.len(),
            (0, None) => 0..self.width,
            _ => stopped + self.width - 1..stopped + self.width,
        };
        for turn in self.turns.iter().take(woken.end).skip(woken.start) {
            turn.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blocks_own_failure_comes_before_those_that_waited_for_it() {
        for width in [1, 3] {
            let messages = run(5, width, |block| {
                assert!(Block::sync_grid(block).is_null());
                if block.number != 3 {
                    assert!(!Block::sync_grid(block).is_null());
                }
                Some(block.number.to_string())
            });
            assert_eq!(messages.unwrap(), ["3", "0", "1", "2", "4"]);
        }
    }
}
