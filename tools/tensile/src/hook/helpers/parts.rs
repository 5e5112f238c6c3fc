//! Cuts the one source of Tensile's helper kernels into parts that compile alone.

/// A part of this size takes some twenty seconds, of which the headers take under a tenth.
/// The size is fixed, so that the library does not depend on the number of jobs.
const PART_BYTES: usize = 3 << 20;
const KERNEL_START: &str = "extern \"C\"\n__global__ ";

/// The parts of a source that holds nothing but kernels after its first one. Any other source, and
/// a short one, is a single part.
///
/// Every part keeps all the directives, and every line keeps its number. So each kernel is parsed
/// with the macros and pragmas that it has in the whole.
pub fn split(source: &str) -> Vec<String> {
    let Some(starts) = kernel_starts(source) else {
        return vec![source.into()];
    };
    let first = starts[0];
    let count = (source.len() + PART_BYTES / 2) / PART_BYTES;
    let mut cuts = vec![first];
    for index in 1..count {
        let even = source.len() / count * index;
        cuts.extend(starts.iter().find(|&&start| start >= even));
    }
    cuts.push(source.len());
    cuts.dedup();
    let mut parts = Vec::new();
    for range in cuts.windows(2) {
        let mut part = source[..first].to_owned();
        push_directives(&mut part, &source[first..range[0]]);
        part.push_str(&source[range[0]..range[1]]);
        push_directives(&mut part, &source[range[1]..]);
        parts.push(part);
    }
    parts
}

/// Where each kernel starts, if there are some, and nothing else follows the first.
pub fn kernel_starts(source: &str) -> Option<Vec<usize>> {
    let mut starts = Vec::new();
    for (at, _) in source.match_indices(KERNEL_START) {
        if source[..at].ends_with('\n') {
            starts.push(at);
        }
    }
    let mut is_head = false;
    for line in source[*starts.first()?..].lines() {
        // Classic Tensile has a kernel's name on a line of its own.
        is_head |= line.starts_with("__global__ ");
        if !is_head && !belongs_to_kernel(line) {
            return None;
        }
        is_head &= !line.contains('(') || line.starts_with("__launch_bounds__");
    }
    Some(starts)
}

/// The generators indent everything but directives, comments and what stands outside a function.
fn belongs_to_kernel(line: &str) -> bool {
    // An included file could hold anything, and a counter would start anew in each part.
    if line.contains("#include") || line.contains("__COUNTER__") {
        return false;
    }
    if line == "extern \"C\"" {
        return true;
    }
    !line.starts_with(|c: char| c.is_alphabetic() || "_[".contains(c))
}

fn push_directives(part: &mut String, text: &str) {
    part.extend(directives(text).flat_map(|line| [line, "\n"]));
}

/// Each line of a directive as it is, and every other line empty.
pub fn directives(text: &str) -> impl Iterator<Item = &str> {
    let mut continues = false;
    text.lines().map(move |line| {
        let directive = line.trim_start().strip_prefix('#').map(str::trim_start);
        // A pragma for a loop cannot stand without its loop.
        let is_for_loop = |text: &str| text.starts_with("pragma") && text.contains("unroll");
        let is_kept = continues || directive.is_some_and(|text| !is_for_loop(text));
        continues = is_kept && line.ends_with('\\');
        if is_kept { line } else { "" }
    })
}

#[cfg(test)]
mod tests {
    use super::{PART_BYTES, split};

    fn kernel(name: &str) -> String {
        let padding = "x".repeat(PART_BYTES);
        format!(
            "extern \"C\"\n__global__ void {name}()\n{{\n#define {name}_SIZE \\\n  4\n\
             #pragma unroll\n  // {padding}\n}}\n"
        )
    }

    #[test]
    fn a_part_lacks_only_the_kernels_of_the_others() {
        let source = format!("#include \"Kernels.h\"\n{}{}", kernel("a"), kernel("bb"));
        let source = source + &kernel("c");
        let parts = split(&source);
        assert!(parts.len() > 1);
        for name in ["void a(", "void bb(", "void c("] {
            assert_eq!(
                parts.iter().filter(|part| part.contains(name)).count(),
                1,
                "{name}"
            );
        }
        for part in &parts {
            assert!(part.starts_with("#include") && part.contains("#define bb_SIZE \\\n  4\n"));
            assert_eq!(
                part.matches("unroll").count(),
                part.matches("__global__").count()
            );
            assert_eq!(part.lines().count(), source.lines().count());
        }
    }

    #[test]
    fn a_source_with_more_than_kernels_stays_whole() {
        for between in [
            "__device__ int count;\n",
            "#include \"more.h\"\n",
            "  // __COUNTER__\n",
        ] {
            let source = format!("\n{}{between}{}{}", kernel("a"), kernel("b"), kernel("c"));
            assert!(split(&source) == [source], "{between}");
        }
    }
}
