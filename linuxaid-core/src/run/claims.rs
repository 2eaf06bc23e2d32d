//! Whether someone else has a claim on the host: a Puppet server, or an administrator who disabled Puppet.

use super::ini;
use crate::model::reason::{Problem, Reason};
use crate::ports::host::{NodeHost, ROOT};

const CONFIGURATIONS: [&str; 2] = ["/etc/puppetlabs/puppet/puppet.conf", "/etc/puppet/puppet.conf"];
const VARDIRS: [&str; 3] = ["/opt/puppetlabs/puppet/cache", "/var/cache/puppet", "/var/lib/puppet"];
const LOCK: &str = "agent_disabled.lock";

pub(super) async fn check(host: &dyn NodeHost) -> Result<(), Problem> {
    let mut locks = Vec::from(VARDIRS.map(|vardir| format!("{vardir}/state/{LOCK}")));
    for path in CONFIGURATIONS {
        let Some(file) = host.read(path, ROOT).await? else { continue };
        let text = file.text();
        let setting = |name| ini::get(&text, &["main", "agent"], name);
        let records = setting("use_srv_records").filter(|value| *value == "true").map(|_| "from SRV records");
        if let Some(server) = setting("server_list").or(setting("server")).or(records) {
            let message = format!("{path} names the Puppet server {server}. Remove it there to manage the host here.");
            return Err(Problem::new(Reason::ManagedByServer, message));
        }
        locks.extend(setting("vardir").map(|vardir| format!("{vardir}/state/{LOCK}")));
        locks.extend(setting("statedir").map(|statedir| format!("{statedir}/{LOCK}")));
        locks.extend(setting("agent_disabled_lockfile").map(str::to_owned));
    }
    for path in locks.iter().filter(|path| path.starts_with('/')) {
        if let Some(file) = host.read(path, ROOT).await? {
            let lock: serde_json::Value = serde_json::from_slice(&file.content).unwrap_or_default();
            let why = lock["disabled_message"].as_str().unwrap_or("no reason given");
            let message = format!("Puppet is disabled on the host: {why}. Run `puppet agent --enable` there.");
            return Err(Problem::new(Reason::DisabledOnHost, message));
        }
    }
    Ok(())
}
