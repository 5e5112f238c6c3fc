//! Decides whether the launcher takes a line, as far as that shows before the driver is asked.

use std::sync::Arc;

use hipkiln_engine::INTERCEPT_VARIABLE;
use hipkiln_engine::base::paths;
use hipkiln_engine::base::variables::Variables;

use super::compilation::Compilation;
use super::reason::Reason;
use crate::line::{Invocation, Line, Meaning, names_stream};

/// A line that the launcher takes.
pub(super) struct Request<'a> {
    /// The compiler's file.
    pub program: &'a str,
    pub line: &'a Line,
    pub compilation: Compilation,
    pub folder: Folder,
    /// Whether the build has started the compiler itself, and knows nothing of the launcher.
    pub is_intercepted: bool,
    /// Whether a line that is declined goes to the project's own ccache or sccache.
    pub has_other_cache: bool,
}

/// Where a line runs.
pub(super) struct Folder {
    /// As `PWD` spells it, which is how the driver writes it into debug sections.
    pub logical: Arc<str>,
    pub real: String,
}

impl<'a> Request<'a> {
    pub fn new(
        invocation: &'a Invocation,
        has_other_cache: bool,
        variables: &Variables,
    ) -> Result<Self, Reason> {
        let line = &invocation.line;
        if invocation.is_configure_probe() {
            return Err(Reason::ConfigureProbe);
        }
        if !invocation.is_fully_read() {
            return Err(unreadable(line));
        }
        // Whatever starts the line will say that there is no such program.
        let (Some(program), Some(dir)) = (&invocation.compiler, &invocation.dir) else {
            return Err(unreadable(line));
        };
        let compilation = Compilation::of(line)?;
        if compilation.args.iter().any(|arg| names_stream(arg)) {
            return Err(Reason::Option("a pipe for an input".into()));
        }
        // The library that intercepts clang leaves its variable empty.
        let variable = std::env::var_os(INTERCEPT_VARIABLE);
        Ok(Request {
            program,
            line,
            compilation,
            folder: Folder {
                logical: paths::logical(dir, variables.get("PWD")).into(),
                real: dir.clone(),
            },
            has_other_cache,
            is_intercepted: variable.is_some_and(|value| value.is_empty()),
        })
    }
}

/// A line that cannot be read in full may still be plain C++, which is not counted.
fn unreadable(line: &Line) -> Reason {
    if line.compiles_hip() || line.only_links_hip() || line.has(Meaning::AddTargets) {
        Reason::Malformed
    } else {
        Reason::NotHip
    }
}
