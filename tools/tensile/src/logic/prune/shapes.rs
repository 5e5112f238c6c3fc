//! Reads the multiplications in a workload's logs: hipBLASLt's and rocBLAS's, as bench or profile.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};

use crate::logic::format::file::{K, Size};
use crate::logic::format::types::{DataType, Operation};
use crate::logic::yaml::{Document, Node};

/// A log is read by lines, so its length does not count, but that of a line is bounded.
const MOST_LINE_BYTES: u64 = 1 << 24;

const HOW_TO_LOG: &str = "log the workload with HIPBLASLT_LOG_MASK=32, 64 or 128, or with \
                          ROCBLAS_LAYER=2 or 4, and give that as plain UTF-8 text";

/// The distinct sizes of each operation.
pub type Shapes = BTreeMap<Operation, BTreeSet<Size>>;

/// How many lines of a log were multiplications, and how many were anything else.
#[derive(Debug, Default, PartialEq)]
pub struct Lines {
    pub calls: u64,
    pub others: u64,
}

pub fn read(path: &Path, shapes: &mut Shapes) -> anyhow::Result<Lines> {
    let cannot_read = || format!("cannot read the log {}", path.display());
    let file = File::open(path).with_context(cannot_read)?;
    read_from(BufReader::new(file), shapes).with_context(cannot_read)
}

fn read_from(mut log: impl BufRead, shapes: &mut Shapes) -> anyhow::Result<Lines> {
    let mut lines = Lines::default();
    let mut bytes = Vec::new();
    for number in 1.. {
        bytes.clear();
        let length = log
            .by_ref()
            .take(MOST_LINE_BYTES)
            .read_until(b'\n', &mut bytes)?;
        if length == 0 {
            break;
        }
        ensure!(
            (length as u64) < MOST_LINE_BYTES,
            "line {number} does not end; {HOW_TO_LOG}"
        );
        for line in String::from_utf8_lossy(&bytes).split('\r') {
            let calls = read_line(line, shapes).map_err(|cause| {
                anyhow!("line {number}: {cause}; if the line was cut off or garbled, delete it")
            })?;
            lines.calls += calls;
            if calls == 0 && !line.trim().is_empty() {
                lines.others += 1;
            }
        }
    }
    ensure!(
        lines.calls > 0,
        "it has no matrix multiplication; {HOW_TO_LOG}"
    );
    Ok(lines)
}

/// Adds the calls in a line, and counts them.
///
/// A launcher may have put a rank or a time before a call, and two processes may share a line.
fn read_line(line: &str, shapes: &mut Shapes) -> anyhow::Result<u64> {
    let mut calls = bench_calls(line)?;
    calls.extend(profile_calls(line)?);
    for call in &calls {
        let sizes = shapes.entry(call.operation).or_default();
        // The library launches nothing for an empty result. With a K of 0 it still scales C.
        sizes.extend(call.sizes.iter().filter(|size| !size[..K].contains(&0)));
    }
    Ok(calls.len() as u64)
}

/// One logged multiplication. A grouped one has several sizes.
struct Call {
    operation: Operation,
    sizes: Vec<Size>,
}

/// The calls that are written as the command line of a benchmark.
fn bench_calls(line: &str) -> anyhow::Result<Vec<Call>> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let is_program =
        |word: &&str| word.ends_with("hipblaslt-bench") || word.ends_with("rocblas-bench");
    let mut calls = Vec::new();
    for arguments in words.split(is_program).skip(1) {
        if arguments.first().is_some_and(|word| word.starts_with('-')) {
            calls.extend(Fields::from_arguments(arguments).call()?);
        }
    }
    Ok(calls)
}

/// The calls that are written as maps of YAML.
fn profile_calls(line: &str) -> anyhow::Result<Vec<Call>> {
    let mut calls = Vec::new();
    for rest in line.split('{').skip(1) {
        let first_key = rest.trim_start().trim_start_matches('"');
        if !first_key.starts_with("function") && !first_key.starts_with("rocblas_function") {
            continue;
        }
        let Some((inner, _)) = rest.split_once('}') else {
            bail!("the call has no closing brace");
        };
        let document =
            Document::parse(&format!("{{{inner}}}")).context("the call is not valid YAML")?;
        calls.extend(Fields::from_map(document.root()).call()?);
    }
    Ok(calls)
}

/// The names and values of one call. A grouped call repeats its sizes.
struct Fields<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Fields<'a> {
    fn from_arguments(words: &[&'a str]) -> Fields<'a> {
        let is_option = |word: &str| word.starts_with('-') && word.parse::<f64>().is_err();
        let mut fields = Vec::new();
        for (index, word) in words.iter().enumerate() {
            if !is_option(word) {
                continue;
            }
            let name = word.trim_start_matches('-');
            let value = match words.get(index + 1) {
                Some(next) if !is_option(next) => next,
                _ => "true",
            };
            fields.push(name.split_once('=').unwrap_or((name, value)));
        }
        Fields(fields)
    }

    fn from_map(map: Node<'a>) -> Fields<'a> {
        Fields(
            map.pairs()
                .map(|(key, value)| (key.text(), value.text()))
                .collect(),
        )
    }

    fn all(&self, names: &[&str]) -> Vec<&'a str> {
        self.0
            .iter()
            .filter(|(name, _)| names.contains(name))
            .map(|(_, value)| *value)
            .collect()
    }

    fn first(&self, names: &[&str]) -> Option<&'a str> {
        self.all(names).first().copied()
    }

    fn numbers(&self, names: &[&str]) -> anyhow::Result<Vec<u64>> {
        let mut numbers = Vec::new();
        for text in self.all(names) {
            let wrong = || format!("{} is `{text}`, not a whole number", names[0]);
            numbers.push(text.parse().with_context(wrong)?);
        }
        Ok(numbers)
    }

    fn flag(&self, name: &str) -> bool {
        !matches!(self.first(&[name]), None | Some("false" | "0"))
    }

    fn is_transposed(&self, names: &[&str]) -> anyhow::Result<bool> {
        match self.first(names) {
            Some("N" | "n") => Ok(false),
            Some("T" | "t" | "C" | "c") => Ok(true),
            Some(other) => bail!("{} is `{other}`, not N, T or C", names[0]),
            None => bail!("the call has no {}", names[0]),
        }
    }

    /// The type of one matrix, or else that of the whole call, or else that in its function's name.
    fn data_type(&self, key: &str, named_type: Option<&str>) -> anyhow::Result<DataType> {
        let of_call = self.first(&["r", "precision"]);
        let Some(name) = self.first(&[key]).or(of_call).or(named_type) else {
            bail!("the call has no {key}");
        };
        match name.parse() {
            // A name that has its ending was not cut off.
            Err(_) if name.ends_with("_r") => Ok(DataType::UNNAMED),
            parsed => Ok(parsed?),
        }
    }

    fn sizes(&self) -> anyhow::Result<Vec<Size>> {
        let m = self.numbers(&["m", "M"])?;
        let n = self.numbers(&["n", "N"])?;
        let k = self.numbers(&["k", "K"])?;
        let is_whole = !m.is_empty() && m.len() == n.len() && m.len() == k.len();
        ensure!(is_whole, "the call lacks one of its sizes m, n and k");
        let batches = self.numbers(&["batch_count"])?;
        let batches = batches.first().copied().unwrap_or(1);
        let mut sizes = Vec::new();
        for index in 0..m.len() {
            sizes.push([m[index], n[index], batches, k[index]]);
        }
        Ok(sizes)
    }

    /// None for a function that is not a matrix multiplication.
    fn call(&self) -> anyhow::Result<Option<Call>> {
        let function = self
            .first(&["f", "function", "rocblas_function"])
            .unwrap_or("matmul");
        let name = function.strip_prefix("rocblas_").unwrap_or(function);
        // rocBLAS's profile has the type in the name, as in `rocblas_sgemm_batched`.
        let named_type = match name.split('_').next().unwrap_or(name) {
            "matmul" | "gemm" => None,
            "hgemm" => Some("f16"),
            "sgemm" => Some("f32"),
            "dgemm" => Some("f64"),
            "cgemm" => Some("c32"),
            "zgemm" => Some("c64"),
            _ => return Ok(None),
        };
        let sizes = self.sizes()?;
        let operation = Operation {
            inputs: [
                self.data_type("a_type", named_type)?,
                self.data_type("b_type", named_type)?,
            ],
            output: self.data_type("d_type", named_type)?,
            transposed: [
                self.is_transposed(&["transA", "transposeA"])?,
                self.is_transposed(&["transB", "transposeB"])?,
            ],
            grouped: self.flag("grouped_gemm"),
            gradient: self.flag("gradient"),
            auxiliary: self.flag("use_e"),
        };
        Ok(Some(Call { operation, sizes }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TYPES: &str = "--a_type f8_r --b_type bf16_r --d_type f32_r";

    fn described(log: &str) -> Result<String, String> {
        let mut shapes = Shapes::new();
        read_from(log.as_bytes(), &mut shapes).map_err(|error| error.to_string())?;
        let describe = |(operation, sizes): (&Operation, _)| {
            format!(
                "{} {} {sizes:?}",
                operation.family(),
                operation.transposes()
            )
        };
        Ok(shapes.iter().map(describe).collect::<Vec<_>>().join("; "))
    }

    fn samples() -> [(String, &'static str); 6] {
        [
            (
                format!("[rank3]: hipblaslt-bench -m 1 -n 2 -k 3 --alpha -1.0 --transA T --transB N --batch_count 4 --use_e {TYPES}\r\n"),
                "aux f8*bf16 to f32 TN {[1, 2, 4, 3]}",
            ),
            (
                format!("hipblaslt-bench --grouped_gemm -m 1 -n 2 -k 3 -m 4 -n 0 -k 6 -m 7 -n 8 -k 0 --transA N --transB N {TYPES}"),
                "grouped f8*bf16 to f32 NN {[1, 2, 1, 3], [7, 8, 1, 0]}",
            ),
            (
                "- { function: matmul, M: 1, N: 2, K: 3, transA: N, transB: T, batch_count: 1, gradient: true, use_e: false, a_type: f16_r, b_type: f16_r, d_type: f16_r }".into(),
                "gradient f16 to f16 NT {[1, 2, 1, 3]}",
            ),
            (
                "./rocblas-bench -f axpy -r f32_r -n 9\n./rocblas-bench -f gemm_batched -r f64_c --transposeA C --transposeB N -m 1 -n 2 -k 3 --batch_count 5".into(),
                "c64 to c64 TN {[1, 2, 5, 3]}",
            ),
            (
                "- { rocblas_function: \"rocblas_sgemm\", transA: 'N', transB: 'N', M: 1, N: 2, K: 3, call_count: 9 }".into(),
                "f32 to f32 NN {[1, 2, 1, 3]}",
            ),
            (
                "- { rocblas_function: \"rocblas_gemm_ex\", a_type: \"i8_r\", b_type: \"i8_r\", d_type: \"i_r32\", transA: 'T', transB: 'T', M: 1, N: 2, K: 3 }".into(),
                "i8 to i32 TT {[1, 2, 1, 3]}",
            ),
        ]
    }

    #[test]
    fn every_form_of_both_libraries_is_read() {
        for (log, expected) in samples() {
            assert_eq!(described(&log).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn a_broken_call_is_an_error_with_its_line() {
        for (log, cause) in [
            (
                "noise\nhipblaslt-bench -m 1 -n 2",
                "line 2: the call lacks one of its sizes",
            ),
            ("hipblaslt-bench -m 1 -n 2 -k 3.5", "line 1: k is `3.5`"),
            (
                "hipblaslt-bench -m 1 -n 2 -k 3 --a_type bf",
                "line 1: `bf` is not a type",
            ),
            (
                "\n\n- { function: matmul, M: 1",
                "line 3: the call has no closing brace",
            ),
            ("rocblas_sgemm,N,N,1,2,3", "it has no matrix multiplication"),
        ] {
            let error = described(log).unwrap_err();
            assert!(error.starts_with(cause), "{error}");
        }
    }

    #[test]
    fn hostile_gemm_logs() {
        hipkiln_hostile::check(&samples().map(|(log, _)| log), |bytes| {
            let mut shapes = Shapes::new();
            let read = read_from(bytes, &mut shapes);
            assert!(
                shapes
                    .values()
                    .flatten()
                    .all(|size| !size[..K].contains(&0))
            );
            read.is_ok()
        });
    }
}
