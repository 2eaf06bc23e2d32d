//! Access-only work, which needs no revision, git or Puppet, and runs beside any run of Puppet.

use std::time::Duration;

use super::revocation::{self, Removal, Sweep};
use super::{declared::Declared, look::Look, survey::Survey};
use crate::model::reason::{Problem, Reason};
use crate::model::{inputs::AccessInputs, outcome::Outcome};
use crate::ports::host::{Lock, NodeHost};

const LOCK_WAIT: Duration = Duration::from_secs(60);

/// Removes revoked keys and ends their sessions if asked to, and takes the inventory. No outcome holds a secret.
///
/// The host's lock must be one that only other access-only work takes.
pub async fn access_only(host: &dyn NodeHost, inputs: &AccessInputs) -> Outcome {
    let (started_at, mut outcome) = (host.now(), Outcome::default());
    outcome.summary.problem = steps(host, inputs, &mut outcome).await.err();
    outcome.summary.duration_ms = host.now().duration_since(started_at).as_millis().try_into().unwrap_or_default();
    outcome
}

async fn steps(host: &dyn NodeHost, inputs: &AccessInputs, outcome: &mut Outcome) -> Result<(), Problem> {
    if host.lock(LOCK_WAIT).await? == Lock::Busy {
        let message = format!("Other access-only work still held the host after {} s.", LOCK_WAIT.as_secs());
        return Err(Problem::new(Reason::HostBusy, message));
    }
    let (revoked, mut survey, mut sweep) = (&inputs.revoked_keys, Survey::take(host).await, Sweep::default());
    if inputs.removes {
        let announced = revocation::announce(host, revoked).await;
        sweep = revocation::sweep(&survey, revoked).await;
        sweep.notes.extend(announced.err().map(|error| format!("{error}.")));
    }
    // Without it nothing could be masked, so nothing is said.
    let declared = Declared::load(host).await?;
    outcome.findings.warnings.extend(sweep.removals.iter().map(Removal::describe).chain(sweep.notes));
    Look::take(&mut survey, &declared, revoked).await.report(sweep.open_session, &declared, outcome);
    Ok(())
}
