//! Which calls a solution accepts, as far as its parameters say.

use std::collections::{BTreeSet, HashMap};

use super::file::{BATCH, Header, K, Logic, M, N, Size};
use crate::logic::yaml::Node;

/// hipBLASLt gives each part of a split sum at least this much of K.
const LEAST_K_OF_A_PART: u64 = 32;

/// A solution's parameters, with the file's defaults filled in.
struct Parameters<'a>(HashMap<&'a str, Node<'a>>);

impl<'a> Parameters<'a> {
    fn of(logic: &Logic<'a>, solution: Node<'a>) -> Parameters<'a> {
        let mut parameters = HashMap::new();
        for map in logic.defaults.into_iter().chain([solution]) {
            for (key, value) in map.pairs() {
                parameters.insert(key.text(), value);
            }
        }
        Parameters(parameters)
    }

    fn number(&self, key: &str) -> Option<i64> {
        self.0.get(key)?.number()
    }

    fn text(&self, key: &str) -> &'a str {
        self.0.get(key).map_or("", |value| value.text())
    }

    fn is_set(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|value| value.is_set())
    }
}

/// What a solution asks of a call.
#[derive(Clone, Debug, PartialEq)]
pub struct Requirements {
    pub multiple_of: Size,
    pub least: Size,
    pub most: Size,
    /// In how many parts it splits K. A split needs workspace in proportion, and no log says how
    /// much the caller gave.
    pub split: u64,
    /// Its other conditions, which hipkiln does not judge. Equal texts are equal conditions.
    pub conditions: BTreeSet<String>,
}

impl Default for Requirements {
    fn default() -> Requirements {
        Requirements {
            multiple_of: [1; 4],
            least: [1; 4],
            most: [u64::MAX; 4],
            split: 1,
            conditions: BTreeSet::new(),
        }
    }
}

impl Requirements {
    /// `compute_units` is the GPU's count, if that is known.
    pub fn read(logic: &Logic, solution: Node, compute_units: Option<u32>) -> Requirements {
        let parameters = Parameters::of(logic, solution);
        let mut requirements = Requirements::default();
        for (&key, &value) in &parameters.0 {
            if key.starts_with("Assert") && value.is_set() {
                requirements.add_assertion(key, value);
            }
        }
        requirements.add_load_widths(&logic.header, &parameters);
        requirements.add_split(&logic.header, &parameters);
        for key in [
            "StreamK",
            "StreamKAtomic",
            "PersistentKernel",
            "CustomKernelName",
        ] {
            if parameters.is_set(key) {
                requirements.add_condition(format!("{key} {}", parameters.text(key)));
            }
        }
        if let Some(batches @ 1..) = parameters.number("BatchSizeEqual") {
            requirements.least[BATCH] = batches as u64;
            requirements.most[BATCH] = batches as u64;
        }
        requirements.add_tile(logic.problem, &parameters);
        let chiplets = parameters.number("WorkGroupMappingXCC");
        let group = parameters.number("WorkGroupMappingXCCGroup");
        requirements.add_chiplets(chiplets, group, compute_units);
        requirements
    }

    fn add_condition(&mut self, text: String) {
        self.conditions.insert(text);
    }

    pub fn require_at_least(&mut self, index: usize, least: u64) {
        self.least[index] = self.least[index].max(least);
    }

    fn require_at_most(&mut self, index: usize, most: u64) {
        self.most[index] = self.most[index].min(most);
    }

    /// A matrix that is read along M or N must be as wide as one load.
    fn add_load_widths(&mut self, header: &Header, parameters: &Parameters) {
        let [transposed_a, transposed_b] = header.operation.transposed;
        let name = if header.classic { "Load" } else { "Read" };
        if !transposed_a {
            self.add_load_width(M, format!("Global{name}VectorWidthA"), parameters);
        }
        if transposed_b {
            self.add_load_width(N, format!("Global{name}VectorWidthB"), parameters);
        }
    }

    fn add_load_width(&mut self, index: usize, key: String, parameters: &Parameters) {
        match parameters.number(&key) {
            Some(width @ 0..) => self.require_at_least(index, width as u64),
            // The generator chooses the width.
            Some(_) => self.add_condition(key),
            None => {}
        }
    }

    fn add_split(&mut self, header: &Header, parameters: &Parameters) {
        match parameters.number("GlobalSplitU").unwrap_or(1) {
            0 | 1 => {}
            parts @ 2.. => {
                self.split = parts as u64;
                if !header.classic {
                    self.require_at_least(K, LEAST_K_OF_A_PART.saturating_mul(self.split));
                }
                let algorithm = parameters.text("GlobalSplitUAlgorithm");
                self.add_condition(format!("split by {algorithm}"));
            }
            _ => self.add_condition("a split that is chosen at launch".into()),
        }
    }

    fn add_tile(&mut self, problem: Node, parameters: &Parameters) {
        let is_swizzled = problem.has_flag("SwizzleTensorA") || problem.has_flag("SwizzleTensorB");
        if is_swizzled || parameters.is_set("SynchronizerSizeCheck") {
            let tile = ["MacroTile0", "MacroTile1", "DepthU"].map(|key| parameters.text(key));
            self.add_condition(format!("sizes that suit the tile {tile:?}"));
        }
    }

    /// The chiplets must divide the group, which is all compute units unless it is given.
    pub fn add_chiplets(
        &mut self,
        chiplets: Option<i64>,
        group: Option<i64>,
        compute_units: Option<u32>,
    ) {
        let Some(chiplets @ 2..) = chiplets else {
            return;
        };
        let group = match group {
            Some(given @ 0..) => Some(given),
            _ => compute_units.map(i64::from),
        };
        let is_power_of_two = chiplets.count_ones() == 1;
        let divides_group = group.is_some_and(|group| group % chiplets == 0);
        if !is_power_of_two || !divides_group {
            self.add_condition(format!("{chiplets} chiplets in a group of {group:?}"));
        }
    }

    fn add_assertion(&mut self, key: &str, value: Node) {
        // This value switches an assertion off, and the library does not check this key.
        if value.text() == "-1" || key == "AssertMinApproxSize" {
            return;
        }
        // No call has another stride than 1 along its first index.
        if key.starts_with("AssertStride") && limits_by_index(value) == Some(vec![(0, 1)]) {
            return;
        }
        let limit_on = |index: usize| Some(vec![(index, value.number()?)]);
        let limits = match key {
            "AssertFree0ElementMultiple" => limit_on(M),
            "AssertFree1ElementMultiple" => limit_on(N),
            "AssertSummationElementMultiple" => limit_on(K),
            "AssertSizeEqual"
            | "AssertSizeGreaterThan"
            | "AssertSizeLessThan"
            | "AssertSizeMultiple" => limits_by_index(value),
            _ => None,
        };
        let Some(limits) = limits else {
            let scalars: Vec<&str> = value.scalars().collect();
            self.add_condition(format!("{key} {scalars:?}"));
            return;
        };
        for (index, limit) in limits {
            self.add_limit(key.trim_start_matches("Assert"), index, limit);
        }
    }

    /// `relation` is as the generators name it. Any but these three asks for a multiple.
    pub fn add_limit(&mut self, relation: &str, index: usize, limit: u64) {
        match relation {
            "SizeEqual" => {
                self.require_at_least(index, limit);
                self.require_at_most(index, limit);
            }
            "SizeGreaterThan" => self.require_at_least(index, limit.saturating_add(1)),
            "SizeLessThan" => self.require_at_most(index, limit.saturating_sub(1)),
            _ => self.multiple_of[index] = common_multiple(self.multiple_of[index], limit.max(1)),
        }
    }

    pub fn accepts(&self, size: Size) -> bool {
        for (index, extent) in size.into_iter().enumerate() {
            if extent < self.least[index] || extent > self.most[index] {
                return false;
            }
            if extent % self.multiple_of[index] != 0 {
                return false;
            }
        }
        true
    }

    /// Whether a size that it accepts is all that it needs.
    pub fn is_unconditional(&self) -> bool {
        self.split == 1 && self.conditions.is_empty()
    }

    /// Whether this one passes the checks that hipkiln cannot make whenever `other` does.
    pub fn is_as_easy_as(&self, other: &Requirements) -> bool {
        self.split <= other.split && self.conditions.is_subset(&other.conditions)
    }

    /// Whether this one serves every call that `other` does.
    pub fn covers(&self, other: &Requirements) -> bool {
        for index in [M, N, BATCH, K] {
            if other.multiple_of[index] % self.multiple_of[index] != 0 {
                return false;
            }
            let others_least = other.least[index].max(other.multiple_of[index]);
            if self.least[index] > others_least || self.most[index] < other.most[index] {
                return false;
            }
        }
        self.is_as_easy_as(other)
    }
}

/// Reads a map such as `{0: 8, 3: -1}`, in which -1 stands for no limit.
fn limits_by_index(map: Node) -> Option<Vec<(usize, u64)>> {
    if !map.is_map() {
        return None;
    }
    let mut limits = Vec::new();
    for (index, limit) in map.pairs() {
        if limit.text() == "-1" {
            continue;
        }
        let index = index.number()?;
        if index > K {
            return None;
        }
        limits.push((index, limit.number()?));
    }
    Some(limits)
}

/// The least common multiple, or the largest number if that is too large.
fn common_multiple(first: u64, second: u64) -> u64 {
    let mut divisor = first;
    let mut rest = second;
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (first / divisor).saturating_mul(second)
}
