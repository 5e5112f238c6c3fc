//! `hipkiln logic`, on small logic files of our own.

mod choices;
mod files;
mod output;

mod shapes;

use hipkiln_tests::Project;
use serde_json::Value;

/// A solution of the list format. Its tile tells its kernel, and `more` has further parameters.
type Solution = (u32, &'static str);

/// A row of a table: M, N, batches and K, and the position of a solution.
type Row = ([u32; 4], usize);

pub(super) const BF16: &str =
    "DataType: 7\n  DestDataType: 7\n  TransposeA: true\n  TransposeB: false";
pub(super) const F16: &str = "DataType: 4\n  DestDataType: 4\n  TransposeA: 0\n  TransposeB: 0";

/// A file in the list format. One with no kind is classic Tensile's.
fn list(
    processor: &str,
    problem: &str,
    solutions: &[Solution],
    rows: &[Row],
    kind: &str,
) -> String {
    let mut text = format!(
        "# Made up for a test.\n- {{MinimumRequiredVersion: 4.33.0}}\n- schedule\n- {processor}\n\
         - [Device 0050, Device 740c]\n- {problem}\n"
    );
    for (index, (tile, more)) in solutions.iter().enumerate() {
        text += if index == 0 { "- " } else { "  " };
        text += &format!("- SolutionIndex: {index}\n    MacroTile0: {tile}\n");
        text.extend(more.lines().map(|line| format!("    {line}\n")));
    }
    text += "- [2, 3, 0, 1]\n";
    for (index, (size, solution)) in rows.iter().enumerate() {
        text += if index == 0 { "- " } else { "  " };
        text += &format!("- - {size:?}\n    - [{solution}, 1.5]\n");
    }
    text += if rows.is_empty() {
        "- null\n- null\n"
    } else {
        "- null\n"
    };
    if !kind.is_empty() {
        text += &format!("- null\n- DeviceEfficiency\n- {kind}\n");
    }
    text
}

/// A file whose solutions have these tiles, and a row each.
pub(super) fn simple(processor: &str, problem: &str, tiles: &[u32], kind: &str) -> String {
    let solutions: Vec<Solution> = tiles.iter().map(|&tile| (tile, "")).collect();
    let rows = tiles
        .iter()
        .zip(0..)
        .map(|(&tile, index)| ([tile, tile, 1, tile], index));
    let rows: Vec<Row> = rows.filter(|_| kind != "FreeSize").collect();
    list(processor, problem, &solutions, &rows, kind)
}

const MAP: &str = "\
ArchitectureName: gfx942
CUCount: 228
DefaultSolution:
  AssertFree0ElementMultiple: 8
DeviceNames: [Device 74a0]
ExactLogic:
- - [64, 64, 1, 64]
  - [0, 0.0]
- - [512, 512, 1, 512]
  - [1, 0.0]
- - [4096, 512, 1, 4096]
  - [2, 0.0]
IndexOrder: [2, 3, 0, 1]
LibraryType: GridBased
MinimumRequiredVersion: 5.0.0
ProblemType:
  DataType: 7
  TransposeA: true
Solutions:
- SolutionIndex: 0
  MacroTile0: 16
- SolutionIndex: 1
  MacroTile0: 32
  AssertFree0ElementMultiple: 1
- SolutionIndex: 2
  MacroTile0: 64
";

/// A project with a tree in `in`, whose folders' names say nothing of what the files are for.
fn project() -> Project {
    let grouped = format!("{F16}\n  GroupedGemm: true");
    let mixed = "DataType: 4\n  DataTypeA: 11\n  DataTypeB: 4";
    let stream_k = simple("gfx942", BF16, &[7], "GridBased");
    Project::with(&[
        (
            "in/a/plain.yaml",
            &simple("gfx90a", BF16, &[1, 2, 3], "GridBased"),
        ),
        (
            "in/a/104.yaml",
            &simple(
                "{Architecture: gfx90a, CUCount: 104}",
                BF16,
                &[3, 4],
                "Equality",
            ),
        ),
        (
            "in/a/half.yaml",
            &simple("gfx90a", F16, &[1, 2], "GridBased"),
        ),
        (
            "in/b/plain.yaml",
            &simple("gfx942", BF16, &[1, 2], "GridBased"),
        ),
        (
            "in/b/80.yaml",
            &simple(
                "'{Architecture: gfx942, CUCount: 80}'",
                BF16,
                &[5],
                "Equality",
            ),
        ),
        ("in/b/228.yaml", MAP),
        (
            "in/b/mixed.yaml",
            &simple("gfx942", mixed, &[1], "GridBased"),
        ),
        (
            "in/b/free.yaml",
            &simple("gfx942", &grouped, &[1, 2, 3, 4], "FreeSize"),
        ),
        (
            "in/b/stream.yaml",
            &stream_k.replace("DeviceEfficiency", "ExperimentalStreamK"),
        ),
    ])
}

#[track_caller]
fn json(project: &Project, arguments: &str) -> Value {
    project
        .sh(&format!("hipkiln logic {arguments} --json"))
        .ok()
        .json()
}

/// The files below a folder, sorted and with spaces between them.
fn names(project: &Project, folder: &str) -> String {
    let listing = project.sh(&format!(
        "find {folder} -type f -printf '%P\\n' | LC_ALL=C sort"
    ));
    listing.ok().out.trim().replace('\n', " ")
}
