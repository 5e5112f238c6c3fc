//! The text of a manifest, by which a mistake is given its line.

use std::ops::Range;

use hipkiln_engine::error::{AnyError, Error};

/// The place of a mistake that is the whole file's.
pub(super) const START: Range<usize> = 0..0;

#[derive(Clone, Copy)]
pub(super) struct File<'a> {
    /// As the user has spelled it.
    pub path: &'a str,
    pub text: &'a str,
}

impl File<'_> {
    /// `PATH:LINE` for these bytes of the text.
    pub fn place(self, span: Range<usize>) -> String {
        let before = self.text.bytes().take(span.start);
        let line = 1 + before.filter(|&byte| byte == b'\n').count();
        format!("{}:{line}", self.path)
    }

    pub fn mistake(self, span: Range<usize>, cause: impl Into<AnyError>) -> Error {
        Error::usage_at(self.place(span), cause)
    }
}
