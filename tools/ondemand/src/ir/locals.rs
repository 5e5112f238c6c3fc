//! Finds the stores that nothing can read.
//!
//! clang initialises a `constexpr` local in memory, and then uses its value and not that memory. So
//! a function's address that is only stored there goes nowhere.

/// Whether this line of a function stores to one of its locals that nothing reads.
pub(super) fn is_dead_store(line: &str, body: &[&str]) -> bool {
    let Some(mut place) = stored_to(line) else {
        return false;
    };
    if let Some(source) = definition(place, body).and_then(cast_from) {
        place = source;
    }
    definition(place, body).is_some_and(|it| it.starts_with("alloca ptr,"))
        && is_only_written(place, body)
}

fn is_only_written(place: &str, body: &[&str]) -> bool {
    for line in body {
        let (result, operation) = split(line);
        if !values(operation).any(|value| value == place) {
            continue;
        }
        let is_harmless = match result {
            Some(cast) => cast_from(operation).is_some() && is_only_written(cast, body),
            None => {
                stored_to(line) == Some(place) || MARKERS.iter().any(|it| operation.starts_with(it))
            }
        };
        if !is_harmless {
            return false;
        }
    }
    true
}

/// These name a local without using it.
const MARKERS: [&str; 3] = ["call void @llvm.lifetime.", "#dbg_", "uselistorder "];

/// Where a store of a global's address goes.
fn stored_to(line: &str) -> Option<&str> {
    let mut values = values(line.trim_start().strip_prefix("store ptr @")?);
    let place = values.next()?;
    values.next().is_none().then_some(place)
}

fn cast_from(operation: &str) -> Option<&str> {
    values(operation.strip_prefix("addrspacecast ptr addrspace(5) ")?).next()
}

fn definition<'a>(value: &str, body: &[&'a str]) -> Option<&'a str> {
    let mut lines = body.iter().map(|line| split(line));
    let (_, operation) = lines.find(|(result, _)| *result == Some(value))?;
    Some(operation)
}

/// An instruction's result, if it has one, and the rest.
fn split(line: &str) -> (Option<&str>, &str) {
    let line = line.trim_start();
    match line.strip_prefix('%').and_then(|it| it.split_once(" = ")) {
        Some((result, operation)) => (Some(result), operation),
        None => (None, line),
    }
}

/// The names after each `%`.
fn values(text: &str) -> impl Iterator<Item = &str> {
    let pieces = text.split('%').skip(1);
    pieces.filter_map(|piece| piece.split([' ', ',', ')', ']']).next())
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORE: &str = "  store ptr @f, ptr %3, align 8, !tbaa !7";
    const BODY: [&str; 6] = [
        "  %2 = alloca ptr, align 8, addrspace(5)",
        "  %3 = addrspacecast ptr addrspace(5) %2 to ptr",
        "  call void @llvm.lifetime.start.p5(i64 8, ptr addrspace(5) %2) #22",
        STORE,
        "  %30 = load ptr, ptr %31, align 8",
        "  store ptr @f, ptr %0, align 8",
    ];

    #[test]
    fn only_a_local_that_nothing_else_uses_is_dead() {
        assert!(is_dead_store(STORE, &BODY));
        assert!(!is_dead_store(BODY[5], &BODY));
        for line in [
            "  %4 = load ptr, ptr %3, align 8",
            "  %4 = load ptr, ptr addrspace(5) %2",
            "  call void @g(ptr %3)",
            "  store ptr %3, ptr %0, align 8",
            "  %4 = phi ptr [ %3, %1 ]",
        ] {
            assert!(
                !is_dead_store(STORE, &[&BODY[..], &[line]].concat()),
                "{line}"
            );
        }
    }
}
