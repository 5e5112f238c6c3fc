//! Tests that go from a file's text to its pruned text.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::choices::{Choices, Selection};
use super::search::Table;
use super::shapes::Lines;
use super::{Content, prune};
use crate::logic::format::file::{Logic, Size};
use crate::logic::format::kernels::kernel_ids;
use crate::logic::format::requirements::Requirements;
use crate::logic::yaml::Document;

const LIST: &str = "\
- {MinimumRequiredVersion: 4.33.0}
- aldebaran
- {Architecture: gfx90a, CUCount: 104}
- [Device 740c]
- DataType: 7
- - SolutionIndex: 0
    Tile: &tile [4, 4]
    AssertSizeLessThan: {0: 100}
  - SolutionIndex: 1
    Tile: *tile
    GlobalSplitU: 4
  - SolutionIndex: 2
    Tile: [8, 8]
- [2, 3, 0, 1]
- - - [16, 16, 1, 16]
    - [0, 1.5]
  - - [512, 512, 1, 512]
    - [1, 2.5]
  - - [999, 999, 2, 999]
    - [2, 3.5]
- null
- null
- DeviceEfficiency
- GridBased
";

const MAP: &str = "\
ArchitectureName: gfx942
DefaultSolution: {Tile: 1, AssertFree0ElementMultiple: 2}
ExactLogic: [[[512, 512, 1, 512], [1, 0]], [[8, 8, 1, 8], [0, 0]]]
IndexOrder: [2, 3, 0, 1]
LibraryType: Equality
ProblemType: {DataType: 7}
Solutions: [{Tile: 2}, {AssertFree0ElementMultiple: 1}, {Tile: 1}, {}]
";

/// A selection with a log of these sizes, for the operation of [`LIST`] and [`MAP`].
fn logged(sizes: &[Size]) -> Selection {
    let mut selection = Choices::default().select(&[]).unwrap();
    let document = Document::parse(LIST).unwrap();
    let operation = Logic::read(&document).unwrap().header.operation;
    selection
        .shapes
        .insert(operation, sizes.iter().copied().collect());
    selection.logs.push(("log".into(), Lines::default()));
    selection
}

/// A list file with these solutions and rows. Without a kind it is for classic Tensile.
fn list(solutions: &str, rows: &str, kind: &str) -> String {
    format!(
        "[{{MinimumRequiredVersion: 1}}, a, gfx942, [], {{DataType: 7}}, [{solutions}], \
         [2, 3, 0, 1], [{rows}], null, null, null, {kind}]"
    )
}

fn requirements(parameters: &str, compute_units: Option<u32>) -> Requirements {
    let document = Document::parse(&list(&format!("{{{parameters}}}"), "", "GridBased")).unwrap();
    let logic = Logic::read(&document).unwrap();
    Requirements::read(&logic, logic.solutions[0], compute_units)
}

fn ids(text: &str) -> Vec<u64> {
    kernel_ids(&Logic::read(&Document::parse(text).unwrap()).unwrap())
}

#[test]
fn launch_arguments_make_another_kernel_only_in_classic_tensile() {
    let solutions =
        "{A: 1, StaggerU: 0}, {StaggerU: 4, SolutionIndex: 1, A: 1}, {A: 2, StaggerU: 0}";
    let lite = ids(&list(solutions, "", "Equality"));
    assert!(lite[0] == lite[1] && lite[0] != lite[2]);
    let classic = ids(&list(solutions, "", "null"));
    assert_ne!(classic[0], classic[1]);
}

#[test]
fn a_default_counts_as_if_it_were_written_out() {
    let ids = ids(MAP);
    assert!(ids[2] == ids[3] && ids[0] != ids[3] && ids[1] != ids[3]);
}

#[test]
fn assertions_limit_the_sizes() {
    for (parameters, accepted, refused) in [
        (
            "AssertFree0ElementMultiple: 8",
            [16, 1, 1, 1],
            [12, 8, 1, 8],
        ),
        (
            "AssertFree1ElementMultiple: 8",
            [1, 16, 1, 1],
            [8, 12, 1, 8],
        ),
        (
            "AssertSummationElementMultiple: 4, AssertSizeMultiple: {3: 6}",
            [1, 1, 1, 12],
            [1, 1, 1, 6],
        ),
        ("AssertSizeGreaterThan: {1: 5}", [1, 6, 1, 1], [9, 5, 1, 1]),
        ("AssertSizeLessThan: {3: 5}", [9, 9, 9, 4], [1, 1, 1, 5]),
        ("AssertSizeEqual: {2: 3, 0: -1}", [1, 1, 3, 1], [1, 1, 4, 1]),
        (
            "GlobalReadVectorWidthA: 4, GlobalReadVectorWidthB: 4",
            [4, 1, 1, 1],
            [3, 4, 1, 1],
        ),
        ("GlobalSplitU: 3", [1, 1, 1, 96], [1, 1, 1, 95]),
    ] {
        let requirements = requirements(parameters, None);
        assert!(
            requirements.accepts(accepted) && !requirements.accepts(refused),
            "{parameters}"
        );
    }
}

#[test]
fn what_is_not_judged_is_a_condition() {
    let harmless = "AssertAIGreaterThanEqual: -1, AssertBetaValue: false, AssertSizeEqual: {}, \
                    AssertStrideAEqual: {0: 1}, CustomKernelName: '', StreamK: 0";
    assert_eq!(requirements(harmless, None), Requirements::default());
    assert!(requirements("WorkGroupMappingXCC: 8", Some(304)).is_unconditional());
    for parameters in [
        "AssertBetaValue: 1",
        "AssertStrideAEqual: {1: 1}",
        "AssertSomethingNew: 2",
        "CustomKernelName: k",
        "StreamK: 3",
        "GlobalSplitU: -1",
        "WorkGroupMappingXCC: 8",
    ] {
        assert!(
            !requirements(parameters, Some(228)).is_unconditional(),
            "{parameters}"
        );
    }
}

/// The names of the solutions that a table may choose for each size.
fn chosen_names(text: &str, sizes: &[Size]) -> Vec<BTreeSet<String>> {
    let document = Document::parse(text).unwrap();
    let logic = Logic::read(&document).unwrap();
    let read = |solution: &_| Requirements::read(&logic, *solution, None);
    let requirements: Vec<Requirements> = logic.solutions.iter().map(read).collect();
    let entries = logic
        .rows
        .iter()
        .flatten()
        .map(|row| (row.size, row.solution))
        .collect();
    let table = Table::new(&logic.header.kind, entries, &requirements);
    let name = |index: usize| logic.solutions[index].get("Name").unwrap().text().into();
    sizes
        .iter()
        .map(|&size| table.find(size).chosen.into_iter().map(name).collect())
        .collect()
}

#[test]
fn a_thinned_random_table_answers_as_the_whole_one_does() {
    let mut state = 1u64;
    let mut below = |limit: u64| {
        state = state
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (state >> 33) % limit
    };
    let mut thinned = 0;
    for round in 0..200 {
        let mut solutions = String::new();
        for name in 0..12 {
            solutions += &format!(
                "{{Name: {name}, AssertFree0ElementMultiple: {}, GlobalReadVectorWidthA: {}, \
                 GlobalSplitU: {}}},",
                1 + below(4),
                1 << below(3),
                1 + below(3)
            );
        }
        let mut size = || {
            [
                1 + below(8),
                1 + below(8),
                1 + below(5) / 4,
                1 + 16 * below(12),
            ]
        };
        let sizes: Vec<Size> = (0..60).map(|_| size()).collect();
        let rows = sizes[..30]
            .iter()
            .zip(0..)
            .map(|(size, row)| format!("[{size:?}, [{}, 0]]", row % 12));
        let kind = ["GridBased", "null"][round % 2];
        let text = list(&solutions, &rows.collect::<Vec<_>>().join(","), kind);
        let (_, content) = prune(text.as_bytes(), &logged(&sizes[30..32])).unwrap();
        let Content::Thinned(pruned) = content else {
            continue;
        };
        thinned += 1;
        let [after, before] = [&pruned, &text].map(|text| chosen_names(text, &sizes[30..]));
        for (index, size) in sizes[30..].iter().enumerate() {
            let after = &after[index];
            let before = &before[index];
            assert_eq!(after.is_empty(), before.is_empty(), "{size:?} {text}");
            // A batch is searched in two ways only while the grid has rows for batches.
            let is_same = if size[2] == 1 {
                after == before
            } else {
                after.is_subset(before)
            };
            assert!(is_same || index >= 2, "{size:?} {text}");
        }
    }
    assert!(thinned > 150, "{thinned}");
}

#[test]
fn hostile_logic() {
    static SELECTION: LazyLock<Selection> = LazyLock::new(|| logged(&[[512, 512, 1, 512]]));
    hipkiln_hostile::check(&[LIST, MAP], |bytes| {
        let Ok((pruned, Content::Thinned(text))) = prune(bytes, &SELECTION) else {
            return false;
        };
        // What is written reads back as the solutions that were said to stay.
        let (again, _) = prune(text.as_bytes(), &SELECTION).unwrap();
        assert_eq!(
            (again.header, again.before.len()),
            (pruned.header, pruned.after.len())
        );
        true
    });
}
