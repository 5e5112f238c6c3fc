//! One logic file, in the list or the map format: what it is for, its solutions and its table.

use std::fmt;

use super::types::{DataType, Operation};
use crate::logic::yaml::{Document, Node, ReadError};

/// M, N, the number of batches and K, in the order of the tables.
pub type Size = [u64; 4];

pub const M: usize = 0;
pub const N: usize = 1;
pub const BATCH: usize = 2;
pub const K: usize = 3;

/// How the library chooses among a file's solutions.
#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// By a row with exactly the size.
    Equality,
    /// By the next larger M and N of a grid, and the nearest K.
    GridBased,
    /// By the nearest row. It is classic Tensile's default.
    Euclidean,
    /// It does not: these are for tuning, and a last resort.
    FreeSize,
    Other(String),
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Kind::Other(name) => out.write_str(name),
            known => write!(out, "{known:?}"),
        }
    }
}

/// What a logic file is for.
#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    /// Such as `gfx90a`. rocBLAS's `fallback` is built for every target.
    pub processor: String,
    /// None for the plain logic, which serves every count.
    pub compute_units: Option<u32>,
    pub operation: Operation,
    pub kind: Kind,
    /// Such as `ExperimentalStreamK`: the library passes the file over unless it is told not to.
    pub experiment: Option<String>,
    /// It is for classic Tensile, as in rocBLAS, and not for hipBLASLt's generator.
    pub classic: bool,
}

pub struct Logic<'a> {
    pub header: Header,
    pub problem: Node<'a>,
    /// The parameters of a solution that does not give its own.
    pub defaults: Option<Node<'a>>,
    pub solutions: Vec<Node<'a>>,
    /// None if the kind or the layout of the table is unknown.
    pub rows: Option<Vec<Row<'a>>>,
}

pub struct Row<'a> {
    pub size: Size,
    /// A position among the solutions. The generators do not go by `SolutionIndex`.
    pub solution: usize,
    pub node: Node<'a>,
}

/// Where the two formats keep the same things.
struct Parts<'a> {
    processor: Node<'a>,
    compute_units: Option<Node<'a>>,
    problem: Node<'a>,
    defaults: Option<Node<'a>>,
    solutions: Node<'a>,
    index_order: Option<Node<'a>>,
    table: Option<Node<'a>>,
    metric: Option<Node<'a>>,
    kind: &'a str,
    classic: bool,
}

impl<'a> Logic<'a> {
    pub fn read(document: &'a Document) -> Result<Logic<'a>, ReadError> {
        let parts = Parts::of(document)?;
        let header = parts.header()?;
        let solutions = parts.solutions()?;
        let rows = parts.rows(&header.kind, solutions.len())?;
        Ok(Logic {
            header,
            problem: parts.problem,
            defaults: parts.defaults,
            solutions,
            rows,
        })
    }
}

impl<'a> Parts<'a> {
    fn of(document: &'a Document) -> Result<Parts<'a>, ReadError> {
        let root = document.root();
        let first = root.children().next();
        if first.is_some_and(|item| item.get("MinimumRequiredVersion").is_some()) {
            return list_parts(document);
        }
        if root.get("ArchitectureName").is_some() {
            return map_parts(document);
        }
        let cause = "it is not a logic file in a known format";
        Err(ReadError::Unknown(cause.into()))
    }

    fn header(&self) -> Result<Header, ReadError> {
        let (processor, compute_units) = read_processor(self.processor, self.compute_units)?;
        let kind = match self.kind {
            "Equality" => Kind::Equality,
            "Euclidean" => Kind::Euclidean,
            "FreeSize" => Kind::FreeSize,
            // Classic Tensile's kind of that name has another search.
            "GridBased" if self.classic => Kind::Other("classic GridBased".into()),
            "GridBased" => Kind::GridBased,
            other => Kind::Other(other.into()),
        };
        let experiment = match self.metric.map(Node::text) {
            Some(name) if name.starts_with("Experimental") => Some(name.into()),
            _ => None,
        };
        Ok(Header {
            processor,
            compute_units,
            operation: read_operation(self.problem)?,
            kind,
            experiment,
            classic: self.classic,
        })
    }

    fn solutions(&self) -> Result<Vec<Node<'a>>, ReadError> {
        if !self.solutions.is_list() {
            return Err(self.solutions.damaged("expected the list of solutions"));
        }
        let mut solutions = Vec::new();
        for solution in self.solutions.children() {
            if !solution.is_map() {
                return Err(solution.damaged("expected a solution, which is a map of parameters"));
            }
            solutions.push(solution);
        }
        Ok(solutions)
    }

    /// See [`Logic::rows`]. `solutions` is how many the file has.
    fn rows(&self, kind: &Kind, solutions: usize) -> Result<Option<Vec<Row<'a>>>, ReadError> {
        if let Kind::Other(_) = kind {
            return Ok(None);
        }
        // The generator makes this kind's table itself.
        if *kind == Kind::FreeSize && !self.table.is_some_and(Node::is_set) {
            return Ok(Some(Vec::new()));
        }
        let (Some(table), Some(order)) = (self.table, self.index_order) else {
            return Ok(None);
        };
        let has_usual_order = order.children().map(Node::text).eq(["2", "3", "0", "1"]);
        if !table.is_list() || !has_usual_order {
            return Ok(None);
        }
        let mut rows = Vec::new();
        for row in table.children() {
            rows.push(read_row(row, solutions)?);
        }
        Ok(Some(rows))
    }
}

fn cut_short(document: &Document, lack: impl fmt::Display) -> ReadError {
    ReadError::Damaged {
        line: document.last_line(),
        cause: format!("the file ends with {lack}"),
    }
}

fn list_parts(document: &Document) -> Result<Parts<'_>, ReadError> {
    let items: Vec<Node> = document.root().children().take(13).collect();
    if items.len() < 9 {
        let lack = format!("only {} of logic's 9 entries", items.len());
        return Err(cut_short(document, lack));
    }
    // hipBLASLt has its kind where classic Tensile has a flag, and classic's follows that.
    let name = |index: usize| match items.get(index) {
        Some(item) if item.is_set() => Some(item.text()),
        _ => None,
    };
    let lite_kind = name(11).filter(|&name| name != "Fp16AltImpl");
    Ok(Parts {
        processor: items[2],
        compute_units: None,
        problem: items[4],
        defaults: items.get(12).copied().filter(|item| item.is_map()),
        solutions: items[5],
        index_order: Some(items[6]),
        table: Some(items[7]),
        metric: items.get(10).copied(),
        kind: lite_kind.or(name(12)).unwrap_or("Euclidean"),
        classic: lite_kind.is_none(),
    })
}

fn map_parts(document: &Document) -> Result<Parts<'_>, ReadError> {
    let root = document.root();
    let required = |key| {
        root.get(key)
            .ok_or_else(|| cut_short(document, format!("no `{key}`")))
    };
    let kind = required("LibraryType")?.text();
    Ok(Parts {
        processor: required("ArchitectureName")?,
        compute_units: root.get("CUCount"),
        problem: required("ProblemType")?,
        defaults: root.get("DefaultSolution"),
        solutions: required("Solutions")?,
        index_order: root.get("IndexOrder"),
        table: root.get("ExactLogic"),
        metric: root.get("PerfMetric"),
        kind,
        // It is the only kind that classic Tensile has in this format.
        classic: kind == "DecisionTree",
    })
}

/// Reads `gfx90a` or `{Architecture: gfx90a, CUCount: 104}`, which a few files have in quotes.
fn read_processor(node: Node, count: Option<Node>) -> Result<(String, Option<u32>), ReadError> {
    let wrong =
        || node.damaged("expected a processor, such as gfx90a, and any CUCount as a number");
    let quoted;
    let mut inner = node;
    if node.text().starts_with('{') {
        quoted = Document::parse(node.text()).map_err(|_| wrong())?;
        inner = quoted.root();
    }
    let name = inner.get("Architecture").unwrap_or(inner);
    let count = match inner.get("CUCount").or(count) {
        Some(count) if count.is_set() => Some(count.number().ok_or_else(wrong)?),
        _ => None,
    };
    if name.text().is_empty() || !name.is_set() {
        return Err(wrong());
    }
    Ok((name.text().into(), count))
}

fn read_operation(problem: Node) -> Result<Operation, ReadError> {
    let Some(common) = problem.get("DataType") else {
        return Err(problem.damaged("expected the problem's type, with a DataType"));
    };
    let data_type = |key| {
        let node = problem.get(key).unwrap_or(common);
        let unknown = || ReadError::Unknown(format!("its type `{}` is not a number", node.text()));
        node.number().map(DataType::from_number).ok_or_else(unknown)
    };
    Ok(Operation {
        inputs: [data_type("DataTypeA")?, data_type("DataTypeB")?],
        output: data_type("DestDataType")?,
        transposed: [
            problem.has_flag("TransposeA"),
            problem.has_flag("TransposeB"),
        ],
        grouped: problem.has_flag("GroupedGemm"),
        gradient: problem.has_flag("Gradient"),
        auxiliary: problem.has_flag("UseE"),
    })
}

fn read_row(node: Node, solutions: usize) -> Result<Row, ReadError> {
    let wrong =
        || node.damaged("expected a row of the table: [[m, n, batch, k], [solution, speed]]");
    let mut numbers = node.children().next().ok_or_else(wrong)?.children();
    let mut size = Size::default();
    for extent in &mut size {
        *extent = numbers.next().and_then(Node::number).ok_or_else(wrong)?;
    }
    let solution: usize = solution_node(node)
        .and_then(Node::number)
        .ok_or_else(wrong)?;
    if solution >= solutions {
        let cause = format!("the row names solution {solution}, but the file has only {solutions}");
        return Err(node.damaged(cause));
    }
    Ok(Row {
        size,
        solution,
        node,
    })
}

/// The scalar in which a row names its solution.
pub fn solution_node(row: Node) -> Option<Node> {
    row.children().nth(1)?.children().next()
}
