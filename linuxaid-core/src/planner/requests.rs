//! Runs that people asked for. A request is a point in time: a node serves it with any run that starts after it.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::{PoolView, Subject};
use crate::{
    schedule,
    status::{AcceptedRequest, PoolStatus},
};

pub(super) struct Requests<'a>(Vec<Request<'a>>);

struct Request<'a> {
    /// None for a restart of the operator.
    name: Option<&'a str>,
    accepted_at: Timestamp,
    /// Empty for all.
    nodes: HashSet<&'a str>,
    report_only: bool,
    debug: bool,
}

/// The requests that one node has yet to serve, as one.
#[derive(Clone, Copy)]
pub(super) struct Unserved {
    pub accepted_at: Timestamp,
    pub report_only: bool,
    pub debug: bool,
}

impl<'a> Requests<'a> {
    /// Notes new requests in the status, and forgets those that left the spec.
    pub fn accept(view: &PoolView<'a>, status: &mut PoolStatus, now: Timestamp) -> Self {
        let newest = status.runs.values().map(|run| run.accepted_at).chain(status.restart_accepted_at).max();
        let accepted_at = newest.map_or(now, |time| now.max(schedule::later(time, SignedDuration::from_millis(1))));
        if view.restarted_at > status.restarted_at {
            status.restarted_at = view.restarted_at;
            // A pool without conditions is new, and an earlier restart was not meant for it.
            status.restart_accepted_at = (!status.conditions.is_empty()).then_some(accepted_at);
        }
        status.runs.retain(|name, _| view.spec.runs.contains_key(name));
        let mut requests = Vec::new();
        for (name, request) in &view.spec.runs {
            let accepted = status.runs.entry(name.clone()).or_insert(AcceptedRequest { accepted_at, remaining: 0 });
            requests.push(Request {
                name: Some(name),
                accepted_at: accepted.accepted_at,
                nodes: request.nodes.iter().map(String::as_str).collect(),
                report_only: request.report_only,
                debug: request.debug,
            });
        }
        requests.extend(status.restart_accepted_at.map(|accepted_at| Request {
            name: None,
            accepted_at,
            nodes: HashSet::new(),
            report_only: false,
            debug: false,
        }));
        Self(requests)
    }

    pub fn unserved(&self, subject: &Subject) -> Option<Unserved> {
        let waiting = self.0.iter().filter(|request| request.waits_for(subject));
        let each = waiting.map(|&Request { accepted_at, report_only, debug, .. }| Unserved {
            accepted_at,
            report_only,
            debug,
        });
        each.reduce(|one, other| Unserved {
            accepted_at: one.accepted_at.max(other.accepted_at),
            report_only: one.report_only && other.report_only,
            debug: one.debug || other.debug,
        })
    }

    pub fn count_remaining(&self, subjects: &[Subject], status: &mut PoolStatus) {
        for request in &self.0 {
            if let Some(accepted) = request.name.and_then(|name| status.runs.get_mut(name)) {
                let waiting = subjects.iter().filter(|subject| subject.is_reachable() && request.waits_for(subject));
                accepted.remaining = waiting.map(|_| 1).sum();
            }
        }
    }
}

impl Request<'_> {
    fn waits_for(&self, subject: &Subject) -> bool {
        subject.report.requests_served < Some(self.accepted_at)
            && subject.report.managed_since.is_some_and(|since| since <= self.accepted_at)
            && (self.nodes.is_empty() || self.nodes.contains(subject.name))
    }
}
