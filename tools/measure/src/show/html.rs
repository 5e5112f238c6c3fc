//! Puts a user's text into a page.

use hipkiln_io::output::printable;

/// The text in a form that can never be markup.
pub fn escape(text: &str) -> String {
    html_escape::encode_quoted_attribute(&printable(text)).into_owned()
}
