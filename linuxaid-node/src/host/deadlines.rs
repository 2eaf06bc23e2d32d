//! Deadlines for work on the host's files. A home directory can be on a server that is down.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use linuxaid_core::ports::host::{FileError, FileFault};

const SHORTEST: Duration = Duration::from_millis(100);

/// Each time-out halves the wait under that top-level directory, so that many dead homes cannot use up a run's time.
pub(super) struct Deadlines {
    first: Duration,
    shortened: Mutex<BTreeMap<String, Duration>>,
}

impl Deadlines {
    pub fn new(first: Duration) -> Self {
        Self { first, shortened: Mutex::default() }
    }

    /// Works on a thread that can be left behind; a runtime would wait for its own.
    pub async fn bound<T: Send + 'static>(
        &self,
        path: &str,
        work: impl FnOnce() -> Result<T, FileError> + Send + 'static,
    ) -> Result<T, FileError> {
        let fault = |why: String| FileError { path: path.to_owned(), fault: FileFault::System(why) };
        let shortened = || self.shortened.lock().expect("no holder panics");
        let top = path.split('/').nth(1).unwrap_or_default();
        let limit = shortened().get(top).copied().unwrap_or(self.first);
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let thread = std::thread::Builder::new().spawn(move || drop(sender.send(work())));
        thread.map_err(|error| fault(error.to_string()))?;
        if let Ok(Ok(result)) = tokio::time::timeout(limit, receiver).await {
            return result;
        }
        shortened().insert(top.to_owned(), (limit / 2).max(SHORTEST));
        Err(fault("its file system gave no answer in time".to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_dead_file_system_is_given_up_ever_sooner_and_no_other_is() {
        let deadlines = Deadlines::new(Duration::from_secs(2));
        let taking = |milliseconds| {
            move || {
                std::thread::sleep(Duration::from_millis(milliseconds));
                Ok(())
            }
        };
        for user in 0..6 {
            let error = deadlines.bound(&format!("/home/{user}/keys"), taking(60_000)).await.unwrap_err();
            assert!(error.to_string().contains("no answer"), "{error}");
        }
        assert_eq!(*deadlines.shortened.lock().unwrap(), [("home".to_owned(), SHORTEST)].into());
        assert_eq!(deadlines.bound("/root/keys", taking(200)).await, Ok(()));
    }
}
