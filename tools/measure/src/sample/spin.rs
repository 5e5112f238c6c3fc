//! Watches one process for CPU time that shows no sign of progress.

use super::procfs::Stat;

/// Its reads and writes are looked at only after this much CPU time without a page fault.
const QUIET_SECONDS: f64 = 0.5;
/// Polling is made of system calls. A loop without them may be arithmetic, so it gets longer.
const POLLING_SECONDS: f64 = 2.0;
const LOOPING_SECONDS: f64 = 30.0;

/// What a process has used since its last sign of progress.
#[derive(Default)]
pub struct Spin {
    seconds: f64,
    system_seconds: f64,
    bytes_moved: Option<u64>,
    /// The part of `seconds` that has been returned as suspect.
    reported: f64,
}

impl Spin {
    /// The newly suspect CPU time. `bytes_moved` costs a read, so it is asked for rarely.
    pub fn update(
        &mut self,
        before: &Stat,
        now: &Stat,
        bytes_moved: impl FnOnce() -> Option<u64>,
    ) -> f64 {
        if now.faults != before.faults {
            *self = Spin::default();
            return 0.0;
        }
        let used = now.cpu_seconds - before.cpu_seconds;
        self.seconds += used;
        self.system_seconds += now.system_seconds - before.system_seconds;
        if used == 0.0 || self.seconds < QUIET_SECONDS {
            return 0.0;
        }
        let Some(moved) = bytes_moved() else {
            *self = Spin::default();
            return 0.0;
        };
        if self.bytes_moved.is_some_and(|earlier| earlier != moved) {
            *self = Spin::default();
        }
        self.bytes_moved = Some(moved);

        let is_polling = self.system_seconds >= self.seconds / 5.0;
        let limit = if is_polling {
            POLLING_SECONDS
        } else {
            LOOPING_SECONDS
        };
        if self.seconds < limit {
            return 0.0;
        }
        let suspect = self.seconds - self.reported;
        self.reported = self.seconds;
        suspect
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The suspect time of a busy process that has so many faults and bytes in each second.
    fn suspect(seconds: u64, system_share: f64, faults: u64, bytes: u64) -> f64 {
        let stat = |step: u64| Stat {
            cpu_seconds: step as f64,
            system_seconds: step as f64 * system_share,
            faults: step * faults,
            ..Stat::default()
        };
        let mut spin = Spin::default();
        let mut total = 0.0;
        for step in 0..seconds {
            total += spin.update(&stat(step), &stat(step + 1), || Some(step * bytes));
        }
        total
    }

    #[test]
    fn arithmetic_gets_longer_than_polling() {
        assert_eq!(suspect(5, 0.5, 0, 0), 5.0);
        assert_eq!(suspect(20, 0.0, 0, 0), 0.0);
        assert_eq!(suspect(40, 0.0, 0, 0), 40.0);
    }

    #[test]
    fn progress_is_not_spinning() {
        assert_eq!(suspect(40, 0.5, 1, 0), 0.0);
        assert_eq!(suspect(40, 0.5, 0, 1), 0.0);
    }
}
