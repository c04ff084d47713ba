//! What `hipGetLastError` and its like remember for a thread.

use std::cell::Cell;

use crate::prelude::*;

#[derive(Default)]
pub struct LastError {
    /// What `hipGetLastError` gives.
    kept: Cell<Option<Error>>,
    /// The latest call's, which `hipExtGetLastError` gives.
    latest: Cell<Option<Error>>,
}

impl LastError {
    /// From HIP 7 on, a failure is kept until it is asked for, and unfinished work is no failure.
    pub fn record(&self, result: Result) {
        let error = result.err();
        self.latest.set(error);
        if error.is_some_and(|it| it != Error::NotReady) || before_hip_7() {
            self.kept.set(error);
        }
    }

    pub fn peek(&self) -> Result {
        self.latest.set(self.kept.get());
        self.kept.get().map_or(Ok(()), Err)
    }

    pub fn take(&self) -> Result {
        self.kept.take().map_or(Ok(()), Err)
    }

    pub fn take_latest(&self) -> Result {
        self.latest.take().map_or(Ok(()), Err)
    }
}
