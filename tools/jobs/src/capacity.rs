//! Counts the tasks and the memory that are in use on one machine.

/// How many tasks and how much memory one machine has room for.
pub(crate) struct Capacity {
    slots: usize,
    budget: u64,
    running: usize,
    reserved: u64,
}

impl Capacity {
    pub fn new(slots: usize, budget: u64) -> Capacity {
        Capacity {
            slots,
            budget,
            running: 0,
            reserved: 0,
        }
    }

    pub fn resize(&mut self, slots: usize, budget: u64) {
        self.slots = slots;
        self.budget = budget;
    }

    pub fn limit_slots(&mut self, slots: usize) {
        self.slots = self.slots.min(slots);
    }

    pub fn slots(&self) -> usize {
        self.slots
    }

    pub fn running(&self) -> usize {
        self.running
    }

    /// The share of the slots that are taken, in thousandths.
    pub fn load(&self) -> usize {
        1000 * self.running / self.slots.max(1)
    }

    /// A task that is larger than the budget fits when nothing else runs, or it would never start.
    pub fn fits(&self, memory: u64) -> bool {
        let fits = self
            .reserved
            .checked_add(memory)
            .is_some_and(|total| total <= self.budget);
        self.running < self.slots && (self.running == 0 || fits)
    }

    pub fn enter(&mut self, memory: u64) {
        self.running += 1;
        self.reserved += memory;
    }

    pub fn leave(&mut self, memory: u64) {
        self.running -= 1;
        self.reserved -= memory;
    }
}
