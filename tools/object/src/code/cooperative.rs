//! Finds the AMDGPU kernels that can reach a barrier for the whole grid, and so need a cooperative
//! launch.
//!
//! The metadata do not say. Where the barrier is an instruction, as on gfx90a, they show nothing.
//! Elsewhere it uses the argument `hidden_multigrid_sync_arg`, but clang also declares that for
//! every kernel that is unoptimised or calls through a pointer. So this reads the machine code.

use std::collections::{HashMap, HashSet};

use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::{Elf, Kernel};

/// `ds_gws_barrier`, up to gfx9 and from gfx10 on.
const BARRIER: [u32; 2] = [0xd93b_0000, 0xd876_0000];
/// `s_sleep 1`, up to gfx10 and from gfx11 on.
const SLEEP: [u32; 2] = [0xbf8e_0001, 0xbf83_0001];
/// The device library's barrier in memory adds this to its counter, close to where it sleeps.
const NEXT_ROUND: u32 = 0x1_0000;
const CLOSE_WORDS: usize = 64;
/// `s_getpc_b64` without its register, up to gfx9, on gfx10, and from gfx11 on.
const GET_PC: [u32; 3] = [0xbe80_1c00, 0xbe80_1f00, 0xbe80_4700];
const DESTINATION: u32 = 0x007f_0000;

/// Sets [`Kernel::is_cooperative`].
pub(super) fn mark(file: &Elf, kernels: &mut [Kernel]) {
    let Some(code) = Code::of(file) else { return };
    let waiters = code.functions_reaching(code.barrier_instructions());
    // Where clang says which kernels use the argument, there is no need to look for its users.
    let mut users = HashSet::new();
    if kernels.iter().any(declares_everything) {
        let mut places = code.barriers_in_memory();
        places.extend(library_functions(file));
        users = code.functions_reaching(places);
    }

    // A call through a pointer may lead to any function whose address is in the data.
    let mut is_pointed_to = false;
    for (_, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let function = code.function_at(relocation.addend() as u64);
        is_pointed_to |= function.is_some_and(|it| waiters.contains(&it) || users.contains(&it));
    }

    let mut starts = HashMap::new();
    for symbol in file.dynamic_symbols() {
        if let (Ok(name), Some(function)) = (symbol.name(), code.function_at(symbol.address())) {
            starts.insert(name, function);
        }
    }
    for kernel in kernels {
        let is_among = |functions: &HashSet<usize>| {
            starts
                .get(&*kernel.name)
                .is_some_and(|start| functions.contains(start))
        };
        let uses_argument = if declares_everything(kernel) {
            is_pointed_to || is_among(&users)
        } else {
            declares(kernel, "hidden_multigrid_sync_arg")
        };
        kernel.is_cooperative = uses_argument || is_among(&waiters);
    }
}

fn declares(kernel: &Kernel, kind: &str) -> bool {
    kernel
        .hidden_arguments
        .iter()
        .any(|declared| declared == kind)
}

/// HIP has no use for this argument, so it shows that the compiler has left none out.
fn declares_everything(kernel: &Kernel) -> bool {
    declares(kernel, "hidden_default_queue")
}

/// The device library's functions that use the argument, which unoptimised code calls by name.
fn library_functions(file: &Elf) -> Vec<u64> {
    let mut addresses = Vec::new();
    for symbol in file.symbols() {
        let name = symbol.name().unwrap_or_default();
        if name == "__ockl_grid_sync" || name.starts_with("__ockl_multi_grid_") {
            addresses.push(symbol.address());
        }
    }
    addresses
}

/// The machine code, divided into functions.
struct Code<'a> {
    address: u64,
    words: &'a [Word],
    /// Where each symbol starts and ends. What lies between two counts as a function, so that the
    /// local functions of a stripped file count too.
    bounds: Vec<u64>,
}

type Word = object::U32<object::LittleEndian>;

impl<'a> Code<'a> {
    fn of(file: &Elf<'a>) -> Option<Code<'a>> {
        let section = file.section_by_name(".text")?;
        let bytes = section.data().ok()?;
        let (words, _) = object::slice_from_bytes(bytes, bytes.len() / 4).ok()?;
        let mut bounds = Vec::new();
        for symbol in file.symbols().chain(file.dynamic_symbols()) {
            if symbol.kind() == SymbolKind::Text {
                bounds.extend([
                    symbol.address(),
                    symbol.address().wrapping_add(symbol.size()),
                ]);
            }
        }
        bounds.sort_unstable();
        Some(Code {
            address: section.address(),
            words,
            bounds,
        })
    }

    fn word(&self, index: usize) -> u32 {
        self.words
            .get(index)
            .map_or(0, |word| word.get(object::LittleEndian))
    }

    fn address_of(&self, index: usize) -> u64 {
        self.address.wrapping_add(4 * index as u64)
    }

    fn function_at(&self, address: u64) -> Option<usize> {
        if address.wrapping_sub(self.address) / 4 >= self.words.len() as u64 {
            return None;
        }
        Some(self.bounds.partition_point(|&bound| bound <= address))
    }

    fn barrier_instructions(&self) -> Vec<u64> {
        let mut places = Vec::new();
        for index in 0..self.words.len() {
            // Its second word holds just a register. After a constant there would be an
            // instruction.
            if BARRIER.contains(&self.word(index)) && self.word(index + 1) < 256 {
                places.push(self.address_of(index));
            }
        }
        places
    }

    fn barriers_in_memory(&self) -> Vec<u64> {
        let mut places = Vec::new();
        for index in 0..self.words.len() {
            if SLEEP.contains(&self.word(index)) {
                let mut close = index.saturating_sub(CLOSE_WORDS)..index + CLOSE_WORDS;
                if close.any(|other| self.word(other) == NEXT_ROUND) {
                    places.push(self.address_of(index));
                }
            }
        }
        places
    }

    /// The functions that hold one of these addresses, and all that lead to them.
    fn functions_reaching(&self, places: Vec<u64>) -> HashSet<usize> {
        let mut open: Vec<usize> = places
            .iter()
            .filter_map(|&at| self.function_at(at))
            .collect();
        let mut found = HashSet::new();
        if open.is_empty() {
            return found;
        }
        let mut callers: HashMap<usize, Vec<usize>> = HashMap::new();
        for index in 0..self.words.len() {
            if let Some(callee) = self.function_named_at(index) {
                callers
                    .entry(callee)
                    .or_default()
                    .extend(self.function_at(self.address_of(index)));
            }
        }
        while let Some(function) = open.pop() {
            if found.insert(function) {
                open.extend(callers.remove(&function).unwrap_or_default());
            }
        }
        found
    }

    /// Code gets a function's address by adding a constant to the program counter.
    fn function_named_at(&self, index: usize) -> Option<usize> {
        let word = self.word(index);
        if !GET_PC.contains(&(word & !DESTINATION)) {
            return None;
        }
        let register = (word & DESTINATION) >> 16;
        for next in index + 1..index + 5 {
            let [first_operand, second_operand, ..] = self.word(next).to_le_bytes();
            let is_scalar = self.word(next) >> 30 == 0b10;
            // The last two operands stand for a constant in the words that follow.
            if is_scalar && u32::from(first_operand) == register && second_operand >= 254 {
                let distance = i64::from(self.word(next + 1) as i32);
                return self.function_at(self.address_of(index + 1).wrapping_add_signed(distance));
            }
        }
        None
    }
}
