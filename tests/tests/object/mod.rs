//! The readers of code objects, bundles and libraries.

mod hostile;
mod inspect;
