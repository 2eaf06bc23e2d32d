//! Stable reasons for a node's state, classed by what happens next.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A reason with the sentence that explains it: what happened, to what, and what to do next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    /// The stable reason.
    pub reason: Reason,
    /// The explanation for a person.
    pub message: String,
}

impl Problem {
    /// Pairs a reason with its explanation.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

/// What follows from a [`Reason`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// There is no fresh result; the operator goes on by itself.
    Waiting,
    /// The node is left alone, which never counts as a failure.
    Skipped,
    /// A failure that says nothing about the revision, and is retried with back-off.
    Transient,
    /// A failure that waits for the next slot, or for a person.
    Persistent,
}

macro_rules! reasons {
    ($($class:ident { $($name:ident: $doc:literal,)* })*) => {
        /// Why a node is in its state.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[non_exhaustive]
        pub enum Reason {
            $($(#[doc = $doc] $name,)*)*
        }

        impl Reason {
            /// Every reason.
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];

            /// What follows from this reason.
            pub fn class(self) -> Class {
                match self {
                    $($(Self::$name => Class::$class,)*)*
                }
            }

            /// What it means and what to do, for the manual.
            pub fn advice(self) -> &'static str {
                match self {
                    $($(Self::$name => $doc,)*)*
                }
            }
        }
    };
}

reasons! {
    Waiting {
        Queued: "The run waits for a free place under `rollout.maxConcurrent`.",
        Running: "The first run is under way.",
        NodeNotReady: "The node is not Ready, so no Job can start there. Repair the node.",
        ResolvingRef: "The operator is asking the git server for the ref's commit.",
        Overdue: "There was no result for two intervals. Raise `rollout.maxConcurrent` or `interval`.",
    }
    Skipped {
        UnsupportedOs: "The operating system cannot run Puppet. Leave the node out with `nodeSelector`.",
        ManagedByServer: "The host's puppet.conf names a Puppet server. Remove it there to let us manage the host.",
        DisabledOnHost: "Someone ran `puppet agent --disable`. Run `puppet agent --enable` on the host.",
        Paused: "The node has the annotation `linuxaid-agents.obmondo.com/paused`. Remove it to go on.",
    }
    Transient {
        GitError: "The git server could not be reached, or broke off. Check the URL, the network and `proxy`.",
        PackageLock: "Another process held the package manager's lock for too long.",
        PackageDownload: "The package repository could not be reached. Check `openvox.repository` and `proxy`.",
        HostBusy: "Another run still holds the host. Check whether a second release selects this node.",
        HostError: "Reading or writing on the host failed, for example on a full disk.",
        Interrupted: "The pod was stopped or lost, or the node rebooted, before the run reported.",
        SecretMissing: "A Secret that the values name does not exist, or lacks a key. Create it in the release's namespace.",
        ImagePull: "The agent's image could not be pulled. Check `agentImage` and `imagePullSecrets`.",
        PodStuck: "The pod did not start within five minutes. See its events; often the node has no pod network or cannot mount a Secret.",
        PodRejected: "The cluster refused the Job or its pod. The namespace needs the Pod Security level `privileged`.",
    }
    Persistent {
        CompileError: "Puppet could not build the catalog. Fix the data or code that the error names.",
        ResourceFailed: "At least one resource failed. See the report's errors.",
        CheckFailed: "After its changes the node failed a check: sshd's or sudo's settings, a login, or one of `rollout.checks`.",
        PuppetIncomplete: "Puppet ended without a complete report, for example on a dependency cycle.",
        GuardInactive: "The guard that keeps report-only runs from changing the node does not work with this Puppet, so it was not started.",
        TimedOut: "The run passed `agentJob.activeDeadlineSeconds` and was stopped.",
        InvalidResult: "The node sent a malformed, oversized or foreign result. Check that the agent's image matches the chart.",
        InvalidData: "The Hiera data, or one of `hieraSecrets`, cannot be used. Fix what the message names.",
        InvalidCertificate: "The client certificate is unreadable, does not match its key, or is not for `certname`.",
        AgentMissing: "The host has no Puppet agent and `openvox.install` is false. Install one, or allow it.",
        AgentInstallFailed: "The package manager could not install the agent, or refused its signature.",
        RefNotFound: "The control repo has no such tag or branch. Fix `controlRepo.ref`.",
        CommitGone: "The git server no longer has the revision's commit. Roll out a newer revision.",
        GitAuthFailed: "The git server refused the credentials. Check the Secret in `controlRepo.secretName`.",
        GitHostUntrusted: "The git server's SSH host key or TLS certificate is unknown or has changed. Set `controlRepo.knownHosts` or `caBundle`.",
        BadSignature: "None of `controlRepo.allowedSigners` signed the tag or commit.",
        InvalidRepo: "The control repo cannot be used as it is, for example for a Forge module that is not vendored.",
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
