//! What a solution's parameters say: which kernel it runs, and which calls it accepts.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::logic::format::file::{Logic, Size};
use crate::logic::yaml::Node;

/// Parameters that label a solution, or that the generator works out again from the others.
const NOT_IN_KERNEL: [&str; 10] = [
    "SolutionIndex",
    "SolutionNameMin",
    "SolutionUID",
    "KernelNameMin",
    "BaseName",
    "ProblemType",
    "CUCount",
    "DeviceNames",
    "WorkspaceCheck",
    "ISA",
];

/// What hipBLASLt gives a kernel at launch, and classic Tensile compiles into it.
const LAUNCH_ARGUMENTS: [&str; 9] = [
    "GlobalSplitU",
    "GlobalSplitUCoalesced",
    "GlobalSplitUWorkGroupMappingRoundRobin",
    "StaggerU",
    "StaggerUMapping",
    "StaggerUStride",
    "WorkGroupMapping",
    "WorkGroupMappingXCC",
    "WorkGroupMappingXCCGroup",
];

/// hipBLASLt gives each part of a split sum at least this much of K.
const LEAST_K_OF_A_PART: u64 = 32;

fn hash_pair(key: &str, value: Node) -> u64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    value.scalars().for_each(|text| text.hash(&mut hasher));
    hasher.finish()
}

/// A number for each solution, which is equal for those that share a kernel, in any file.
///
/// It is a sum over the parameters, so their order does not count.
pub fn kernel_ids(logic: &Logic) -> Vec<u64> {
    let part = |key: &str, value: Node| {
        let at_launch = !logic.header.classic && LAUNCH_ARGUMENTS.contains(&key);
        let ignored = at_launch || key.starts_with('_') || NOT_IN_KERNEL.contains(&key);
        if ignored { 0 } else { hash_pair(key, value) }
    };
    let mut hasher = DefaultHasher::new();
    logic.header.processor.hash(&mut hasher);
    let mut common = hasher.finish();
    // One kernel serves both grouped and single calls.
    for (key, value) in logic
        .problem
        .pairs()
        .filter(|(key, _)| key.text() != "GroupedGemm")
    {
        common = common.wrapping_add(hash_pair(key.text(), value));
    }
    let mut defaults = HashMap::new();
    for (key, value) in logic.defaults.iter().flat_map(|defaults| defaults.pairs()) {
        defaults.insert(key.text(), part(key.text(), value));
    }
    common = defaults
        .values()
        .fold(common, |sum, part| sum.wrapping_add(*part));

    let mut ids = Vec::new();
    for solution in &logic.solutions {
        let mut id = common;
        for (key, value) in solution.pairs() {
            let replaced = defaults.get(key.text()).copied().unwrap_or(0);
            id = id
                .wrapping_add(part(key.text(), value))
                .wrapping_sub(replaced);
        }
        ids.push(id);
    }
    ids
}

/// What a solution asks of a call.
#[derive(Clone, Debug, PartialEq)]
pub struct Demands {
    pub multiple_of: Size,
    pub least: Size,
    pub most: Size,
    /// In how many parts it splits K. A split needs workspace in proportion, and no log says how
    /// much the caller gave.
    pub split: u64,
    /// Its other conditions, which hipkiln does not judge. Equal texts are equal conditions.
    pub conditions: BTreeSet<String>,
}

impl Default for Demands {
    fn default() -> Demands {
        let conditions = BTreeSet::new();
        Demands {
            multiple_of: [1; 4],
            least: [1; 4],
            most: [u64::MAX; 4],
            split: 1,
            conditions,
        }
    }
}

impl Demands {
    /// `compute_units` is the GPU's count, if that is known.
    pub fn read(logic: &Logic, solution: Node, compute_units: Option<u32>) -> Demands {
        let pairs = logic
            .defaults
            .into_iter()
            .chain([solution])
            .flat_map(Node::pairs);
        let parameters: HashMap<&str, Node> =
            pairs.map(|(key, value)| (key.text(), value)).collect();
        let number = |key: &str| parameters.get(key).and_then(|value| value.number::<i64>());
        let text = |key: &str| parameters.get(key).map_or("", |value| value.text());
        let is_set = |key: &str| parameters.get(key).is_some_and(|value| value.is_set());

        let mut demands = Demands::default();
        for (&key, &value) in &parameters {
            if key.starts_with("Assert") && value.is_set() {
                demands.add_assertion(key, value);
            }
        }
        let mut conditions = Vec::new();

        // A matrix that is read along M or N must be as wide as one load.
        let [transposed_a, transposed_b] = logic.header.operation.transposed;
        let name = if logic.header.classic { "Load" } else { "Read" };
        for (index, matrix, applies) in [(0, 'A', !transposed_a), (1, 'B', transposed_b)] {
            let key = format!("Global{name}VectorWidth{matrix}");
            match number(&key).filter(|_| applies).map(u64::try_from) {
                Some(Ok(width)) => demands.least[index] = demands.least[index].max(width),
                // The generator chooses the width.
                Some(Err(_)) => conditions.push(key),
                None => {}
            }
        }

        match number("GlobalSplitU").unwrap_or(1) {
            0 | 1 => {}
            parts @ 2.. => {
                demands.split = parts as u64;
                if !logic.header.classic {
                    let least = LEAST_K_OF_A_PART.saturating_mul(demands.split);
                    demands.least[3] = demands.least[3].max(least);
                }
                conditions.push(format!("split by {}", text("GlobalSplitUAlgorithm")));
            }
            _ => conditions.push("a split that is chosen at launch".into()),
        }
        for key in [
            "StreamK",
            "StreamKAtomic",
            "PersistentKernel",
            "CustomKernelName",
        ] {
            if is_set(key) {
                conditions.push(format!("{key} {}", text(key)));
            }
        }
        if let Some(batches) = number("BatchSizeEqual").filter(|&batches| batches > 0) {
            (demands.least[2], demands.most[2]) = (batches as u64, batches as u64);
        }
        let problem_has = |key| logic.problem.get(key).is_some_and(Node::is_set);
        if is_set("SynchronizerSizeCheck")
            || problem_has("SwizzleTensorA")
            || problem_has("SwizzleTensorB")
        {
            let tile = ["MacroTile0", "MacroTile1", "DepthU"].map(text);
            conditions.push(format!("sizes that suit the tile {tile:?}"));
        }
        // The chiplets must divide the group, which is all compute units unless it is given.
        if let Some(chiplets @ 2..) = number("WorkGroupMappingXCC") {
            let given = number("WorkGroupMappingXCCGroup").filter(|&group| group >= 0);
            let group = given.or(compute_units.map(i64::from));
            if chiplets.count_ones() != 1 || group.is_none_or(|group| group % chiplets != 0) {
                conditions.push(format!("{chiplets} chiplets in a group of {group:?}"));
            }
        }
        demands.conditions.extend(conditions);
        demands
    }

    fn add_assertion(&mut self, key: &str, value: Node) {
        let by_index = || {
            let pairs = value.pairs().filter(|(_, limit)| limit.text() != "-1");
            let read = |(index, limit): (Node, Node)| {
                Some((
                    index.number::<usize>().filter(|&index| index < 4)?,
                    limit.number::<u64>()?,
                ))
            };
            pairs
                .map(read)
                .collect::<Option<Vec<_>>>()
                .filter(|_| value.is_map())
        };
        let multiple = |index: usize| {
            value
                .number::<u64>()
                .map(|multiple| vec![(index, multiple)])
        };
        let limits = match key {
            // The library does not check the first, and no call breaks the second.
            "AssertMinApproxSize" => return,
            _ if key.starts_with("AssertStride") && by_index() == Some(vec![(0, 1)]) => return,
            _ if value.text() == "-1" => return,
            "AssertFree0ElementMultiple" => multiple(0),
            "AssertFree1ElementMultiple" => multiple(1),
            "AssertSummationElementMultiple" => multiple(3),
            "AssertSizeEqual"
            | "AssertSizeGreaterThan"
            | "AssertSizeLessThan"
            | "AssertSizeMultiple" => by_index(),
            _ => None,
        };
        let Some(limits) = limits else {
            self.conditions
                .insert(format!("{key} {:?}", value.scalars().collect::<Vec<_>>()));
            return;
        };
        for (index, limit) in limits {
            let (least, most) = match key {
                "AssertSizeEqual" => (limit, limit),
                "AssertSizeGreaterThan" => (limit.saturating_add(1), u64::MAX),
                "AssertSizeLessThan" => (1, limit.saturating_sub(1)),
                _ => {
                    self.multiple_of[index] =
                        common_multiple(self.multiple_of[index], limit.max(1));
                    continue;
                }
            };
            self.least[index] = self.least[index].max(least);
            self.most[index] = self.most[index].min(most);
        }
    }

    pub fn accepts(&self, size: Size) -> bool {
        (0..4).all(|index| {
            let extent = size[index];
            (self.least[index]..=self.most[index]).contains(&extent)
                && extent % self.multiple_of[index] == 0
        })
    }

    /// Whether a size that it accepts is all that it needs.
    pub fn is_unconditional(&self) -> bool {
        self.split == 1 && self.conditions.is_empty()
    }

    /// Whether this one passes the checks that hipkiln cannot make whenever `other` does.
    pub fn is_as_easy_as(&self, other: &Demands) -> bool {
        self.split <= other.split && self.conditions.is_subset(&other.conditions)
    }

    /// Whether this one serves every call that `other` does.
    pub fn covers(&self, other: &Demands) -> bool {
        let covers_extent = |index: usize| {
            other.multiple_of[index] % self.multiple_of[index] == 0
                && self.least[index] <= other.least[index].max(other.multiple_of[index])
                && self.most[index] >= other.most[index]
        };
        (0..4).all(covers_extent) && self.is_as_easy_as(other)
    }
}

fn common_multiple(first: u64, second: u64) -> u64 {
    let (mut divisor, mut rest) = (first, second);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (first / divisor).saturating_mul(second)
}
