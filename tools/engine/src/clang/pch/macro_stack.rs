//! A precompiled header forgets what `#pragma push_macro` has saved.
//!
//! As a rule the trial shows that nothing was left to forget. But clang 23's own HIP header pushes
//! a macro twice and pops it once. That is harmless as long as no other file pops it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::inputs::text::scan::Scan;

/// The macros that one guarded file pushes more often than it pops them, and that none of a
/// header's other `files` can pop. Each is given with that file.
pub fn abandoned<'a>(files: &'a [(&'a str, Arc<Scan>)]) -> BTreeMap<&'a str, &'a str> {
    let mut abandoned = BTreeMap::new();
    for (path, scan) in files.iter().filter(|(_, scan)| scan.guarded) {
        for name in &scan.pushed_macros {
            let count = |names: &[String]| names.iter().filter(|other| *other == name).count();
            if count(&scan.pushed_macros) > count(&scan.popped_macros)
                && files
                    .iter()
                    .all(|(other, scan)| other == path || !may_pop(scan, name))
            {
                abandoned.insert(name.as_str(), *path);
            }
        }
    }
    abandoned.retain(|_, _| files.iter().all(|(_, scan)| !scan.hides_pop));
    abandoned
}

pub fn may_pop(scan: &Scan, name: &str) -> bool {
    scan.hides_pop || scan.popped_macros.iter().any(|popped| popped == name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inputs::text::scan::scan;

    #[test]
    fn a_macro_is_abandoned_only_if_no_other_file_can_pop_it() {
        let push = "#pragma push_macro(\"A\")\n";
        let pop = "#pragma pop_macro(\"A\")\n";
        let twice = format!("#pragma once\n{push}{push}{pop}");
        for (first, second, count) in [
            (&*twice, "", 1),
            (&twice, pop, 0),
            (&twice, "#define POP _Pragma(\"pop_macro(\\\"A\\\")\")", 0),
            (&format!("#pragma once\n{push}{pop}"), "", 0),
            (push, "", 0),
        ] {
            let files = [("1", first), ("2", second)]
                .map(|(path, text)| (path, Arc::new(scan(text.as_bytes()))));
            assert_eq!(abandoned(&files).len(), count, "{first}{second}");
        }
    }
}
