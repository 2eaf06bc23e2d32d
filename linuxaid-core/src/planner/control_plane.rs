//! Control-plane and etcd nodes, which are changed singly across all pools.

use super::Member;
use crate::model::{assignment::Mode, observed::Node, status::NodeStage};

const LABELS: [&str; 4] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/controlplane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/etcd",
];

/// What the release's control-plane nodes are busy with.
#[derive(Clone, Debug, Default)]
pub struct ControlPlane<'a> {
    /// One of them has an enforcing run.
    pub(super) is_changing: bool,
    /// Those that are at risk, or have been down since a trial.
    pub(super) in_doubt: Vec<&'a str>,
}

impl<'a> ControlPlane<'a> {
    /// Looks at the nodes of all pools.
    pub fn of(members: impl IntoIterator<Item = &'a Member<'a>>) -> Self {
        let mut plane = Self::default();
        for member in members {
            // The pod of a dead node is never cleared away.
            let is_changing = member.node.ready && member.activity.mode() == Some(Mode::Enforce);
            let progress = member.report.progress.as_deref();
            let is_in_doubt =
                progress.is_some_and(|it| it.is_at_risk() || (it.stage == NodeStage::Unproven && !member.node.ready));
            if (is_changing || is_in_doubt) && includes(member.node) {
                plane.is_changing |= is_changing;
                plane.in_doubt.extend(is_in_doubt.then_some(member.name));
            }
        }
        plane
    }

    /// Notes a run that another pool's plan starts.
    pub fn note_start(&mut self, member: &Member, mode: Mode) {
        self.is_changing |= mode == Mode::Enforce && includes(member.node);
    }

    pub(super) fn admits_trial(&self, node: &str) -> bool {
        self.in_doubt.iter().all(|other| *other == node)
    }
}

pub(super) fn includes(node: &Node) -> bool {
    LABELS.iter().any(|label| node.labels.get(label).is_some())
}
