//! A checked-out control repo: where Puppet enters it, and how long it stays on the node.

use super::{ini, paths::Layout};
use crate::model::{inputs::Program, names::EnvironmentName, reason::Problem};
use crate::ports::host::{HostFile, NodeHost, ROOT};
use crate::ports::puppet::Agent;
use crate::repo::invalid_repo;

const DEFAULT_CLASSIFIER: &str = "linuxaid_enc.rb";
const INCLUDE_CLASSES: &str = "lookup('classes', Array[String], 'first', []).include\n";
/// A node can alternate between the revision that it keeps to and one that it previews.
const KEPT: usize = 2;

/// Where Puppet enters a control repo.
pub(super) struct Entry {
    /// The file or directory of the site manifest.
    pub manifest: String,
    /// The command of the node classifier.
    pub classifier: Option<String>,
}

pub(super) async fn inspect(
    host: &dyn NodeHost,
    layout: Layout<'_>,
    program: &Program,
    agent: Agent,
) -> Result<Entry, Problem> {
    let root = format!("{}/{}", layout.environments(), program.environment);
    let classifier = classifier(host, &root, program.enc.as_deref(), agent).await?;
    Ok(Entry { manifest: manifest(host, layout, &root).await?, classifier })
}

/// Removes every environment but `current` and the one that was used before it.
pub(super) async fn prune(host: &dyn NodeHost, layout: Layout<'_>, current: &EnvironmentName) -> Result<(), Problem> {
    let record = layout.state() + "/environments";
    let earlier = host.read(&record, ROOT).await?.map(|file| file.text().into_owned()).unwrap_or_default();
    let present = host.list(&layout.environments()).await?;
    let others = earlier.lines().filter(|name| *name != current.as_str() && present.iter().any(|other| other == name));
    let kept: Vec<_> = [current.as_str()].into_iter().chain(others).take(KEPT).collect();
    for name in present.iter().filter(|name| !kept.contains(&name.as_str())) {
        host.remove(&format!("{}/{name}", layout.environments())).await?;
    }
    Ok(host.write(&record, &HostFile::private(kept.join("\n"))).await?)
}

async fn manifest(host: &dyn NodeHost, layout: Layout<'_>, root: &str) -> Result<String, Problem> {
    let conf = host.read(&format!("{root}/environment.conf"), ROOT).await?;
    let conf = conf.as_ref().map(HostFile::text).unwrap_or_default();
    if let Some(chosen) = ini::get(&conf, &["main"], "manifest") {
        let path = if chosen.starts_with('/') { chosen.to_owned() } else { format!("{root}/{chosen}") };
        if !host.exists(&path).await? {
            return Err(invalid_repo(format!("environment.conf names the manifest {chosen}, which does not exist.")));
        }
        return Ok(path);
    }
    let manifests = format!("{root}/manifests");
    if host.exists(&format!("{manifests}/init.pp")).await? && host.exists(&format!("{root}/metadata.json")).await? {
        return Err(invalid_repo(
            "The repository is a Puppet module, not a control repo. Name it in the Puppetfile of one.".to_owned(),
        ));
    }
    if holds_manifests(host, &manifests).await? {
        return Ok(manifests);
    }
    let ours = layout.state() + "/site.pp";
    host.write(&ours, &HostFile::private(INCLUDE_CLASSES)).await?;
    Ok(ours)
}

/// Puppet reads the manifests of a directory at any depth.
async fn holds_manifests(host: &dyn NodeHost, directory: &str) -> Result<bool, Problem> {
    let mut pending = vec![directory.to_owned()];
    while let Some(path) = pending.pop() {
        if path.ends_with(".pp") {
            return Ok(true);
        }
        pending.extend(host.list(&path).await?.iter().map(|name| format!("{path}/{name}")));
    }
    Ok(false)
}

async fn classifier(
    host: &dyn NodeHost,
    root: &str,
    chosen: Option<&str>,
    agent: Agent,
) -> Result<Option<String>, Problem> {
    let name = chosen.unwrap_or(DEFAULT_CLASSIFIER);
    if name.is_empty() {
        return Ok(None);
    }
    let path = format!("{root}/{name}");
    let Some(script) = host.read(&path, ROOT).await? else {
        return chosen
            .map_or(Ok(None), |_| Err(invalid_repo(format!("The control repo has no {name}. Fix puppet.enc."))));
    };
    // A script may name the Ruby of another package than the node's.
    let is_ruby = script.text().lines().next().is_some_and(|line| line.starts_with("#!") && line.contains("ruby"));
    if is_ruby || name.ends_with(".rb") {
        Ok(Some(format!("{} {path}", agent.ruby)))
    } else if script.mode & 0o100 == 0 {
        Err(invalid_repo(format!("{name}, which puppet.enc names, is not executable. Commit it with `chmod +x`.")))
    } else {
        Ok(Some(path))
    }
}
