//! Runs that people asked for. A request is a point in time: a node serves it with any run that starts after it.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::{PoolView, RolloutMember};
use crate::model::status::{AcceptedRequest, PoolStatus};
use crate::planner::schedule;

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
pub struct PendingRequest {
    /// When the newest was accepted.
    pub accepted_at: Timestamp,
    /// All of them ask only for a report.
    pub report_only: bool,
    /// One of them asks for a debug log.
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

    pub fn unserved(&self, member: &RolloutMember) -> Option<PendingRequest> {
        let waiting = self.0.iter().filter(|request| request.waits_for(member));
        let each = waiting.map(|&Request { accepted_at, report_only, debug, .. }| PendingRequest {
            accepted_at,
            report_only,
            debug,
        });
        each.reduce(|one, other| PendingRequest {
            accepted_at: one.accepted_at.max(other.accepted_at),
            report_only: one.report_only && other.report_only,
            debug: one.debug || other.debug,
        })
    }

    pub fn count_remaining(&self, members: &[RolloutMember], status: &mut PoolStatus) {
        for request in &self.0 {
            if let Some(accepted) = request.name.and_then(|name| status.runs.get_mut(name)) {
                let waiting = members.iter().filter(|member| member.is_reachable() && request.waits_for(member));
                accepted.remaining = waiting.map(|_| 1).sum();
            }
        }
    }
}

impl Request<'_> {
    fn waits_for(&self, member: &RolloutMember) -> bool {
        member.report.owes_request(self.accepted_at) && (self.nodes.is_empty() || self.nodes.contains(member.name))
    }
}
