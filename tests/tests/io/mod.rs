//! Reading what the user names.

mod limits;
