//! What the pools' refs point at. Lookups go on beside the passes, so a slow git server holds nothing up.

use std::{collections::BTreeMap, sync::Arc};

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, pending},
    stream::FuturesUnordered,
};
use jiff::{SignedDuration, Timestamp};

use super::configuration::Configuration;
use crate::model::{code::Code, hash::ShortHash, names::GitRef, reason::Problem};
use crate::planner::schedule::{back_off, later};
use crate::ports::git::Git;

/// How long new settings wait for a fresh answer, so that a push and the values that need it make one revision.
const ANSWER_WAIT: SignedDuration = SignedDuration::from_secs(3);

pub(super) struct RefLookups {
    git: Arc<dyn Git>,
    url: String,
    generation: Option<ShortHash>,
    lookups: BTreeMap<Option<GitRef>, Lookup>,
    asked: FuturesUnordered<BoxFuture<'static, Answer>>,
    answers: Vec<Answer>,
    failures: u32,
}

#[derive(Default)]
pub(super) struct Lookup {
    /// The last answer that had a commit.
    pub code: Option<Code>,
    /// Why the last lookup failed.
    pub error: Option<Problem>,
    failures_in_a_row: u32,
    /// None while a lookup is under way.
    next_at: Option<Timestamp>,
    awaited_until: Option<Timestamp>,
}

type Answer = (Option<GitRef>, Result<Code, Problem>);

impl RefLookups {
    pub fn new(git: Arc<dyn Git>) -> Self {
        let (lookups, asked, answers) = Default::default();
        Self { git, url: String::new(), generation: None, lookups, asked, answers, failures: 0 }
    }

    /// Starts the lookups that are due, and takes in those that ended.
    pub fn check(&mut self, configuration: &Configuration, now: Timestamp) {
        let settings = &configuration.settings;
        if self.generation.replace(configuration.generation) != Some(configuration.generation) {
            let mut earlier = std::mem::take(&mut self.lookups);
            earlier.retain(|_, _| self.url == settings.repo_url);
            (self.url, self.asked, self.answers) = (settings.repo_url.clone(), FuturesUnordered::new(), Vec::new());
            for pool in &settings.pools {
                self.lookups.entry(pool.reference.clone()).or_insert_with(|| Lookup {
                    next_at: Some(now),
                    awaited_until: Some(later(now, ANSWER_WAIT)),
                    ..earlier.remove(&pool.reference).unwrap_or_default()
                });
            }
        }
        for (reference, lookup) in &mut self.lookups {
            if lookup.next_at.take_if(|time| *time <= now).is_some() {
                let (git, url, access) = (Arc::clone(&self.git), self.url.clone(), configuration.git_access.clone());
                let (asked, reference) = (reference.clone(), reference.clone());
                let code = async move { git.resolve(&url, asked, &access?).await };
                self.asked.push(code.map(|code| (reference, code)).boxed());
            }
        }
        while let Some(Some(answer)) = self.asked.next().now_or_never() {
            self.answers.push(answer);
        }
        for (reference, answer) in self.answers.drain(..) {
            self.failures += u32::from(answer.is_err());
            self.lookups.entry(reference).or_default().note(answer, settings.poll_interval, now);
        }
    }

    /// Waits for a lookup to end. Safe to cancel.
    pub async fn answered(&mut self) {
        match self.asked.next().await {
            Some(answer) => self.answers.push(answer),
            None => pending().await,
        }
    }

    /// The ref must be one of the configuration that was checked last.
    pub fn of(&self, reference: &Option<GitRef>) -> &Lookup {
        &self.lookups[reference]
    }

    pub fn wake_at(&self, now: Timestamp) -> Option<Timestamp> {
        let times = self.lookups.values().flat_map(|lookup| [lookup.next_at, lookup.awaited_until]);
        times.flatten().filter(|time| *time > now).min()
    }

    pub fn take_failures(&mut self) -> u32 {
        std::mem::take(&mut self.failures)
    }
}

impl Lookup {
    /// Whether an answer for the new settings is still worth waiting for.
    pub fn is_awaited(&self, now: Timestamp) -> bool {
        self.awaited_until.is_some_and(|time| now < time)
    }

    fn note(&mut self, answer: Result<Code, Problem>, poll_interval: SignedDuration, now: Timestamp) {
        let mut wait = poll_interval;
        match answer {
            Ok(code) => (self.code, self.error, self.failures_in_a_row) = (Some(code), None, 0),
            Err(problem) => {
                tracing::warn!(reason = %problem.reason, "cannot check the ref: {problem}");
                wait = wait.min(back_off(self.failures_in_a_row));
                (self.error, self.failures_in_a_row) = (Some(problem), self.failures_in_a_row + 1);
            }
        }
        (self.next_at, self.awaited_until) = (Some(later(now, wait)), None);
    }
}
