//! Takes the place of `http.rs` in a program that is built without the feature `remote`.

use std::time::Duration;

use tempfile::SpooledTempFile;

use super::{Answer, Download, Put, Transport};
use crate::base::variables::Variables;

const NO_CLIENT: &str =
    "this program has no HTTP client; enable the feature `remote` of hipkiln-build or hipkiln-cli";

/// Its first request fails, so the build goes on without the remote cache, and says why.
struct NoClient;

pub(super) fn open(_: &str, _: Duration, _: &Variables) -> Answer<Box<dyn Transport>> {
    Ok(Box::new(NoClient))
}

impl Transport for NoClient {
    fn get(&self, _: &str, _: Download, _: Duration) -> Answer<Option<SpooledTempFile>> {
        Err(NO_CLIENT.into())
    }

    fn put(&self, _: &str, _: Vec<u8>, _: Duration) -> Answer<Put> {
        Err(NO_CLIENT.into())
    }
}
