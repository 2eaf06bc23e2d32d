//! The URLs in the values. Values are stored in a ConfigMap, so a URL holds no credentials, and no message quotes one.

use crate::model::invalid::{Invalid, Remark};
use crate::repo::remote::{Remote, Scheme};
use crate::settings::values::form::ControlRepo;

/// The control repo's URL.
pub(super) fn control_repo(repo: &ControlRepo, invalid: &mut Invalid, warnings: &mut Vec<Remark>) -> String {
    const PATH: &str = "controlRepo.url";
    let url = if repo.url.trim().is_empty() { ControlRepo::default().url } else { repo.url.trim().to_owned() };
    let scheme = Remote::parse(&url).ok().map(|remote| remote.scheme());
    if url.contains('?') || user_of(&url).is_some_and(|user| user.contains(':') || may_be_token(user, &url)) {
        invalid.add(PATH, format!("{EXPOSED}; put the token into the Secret of controlRepo.secretName"));
    } else if !is_one_word(&url) || scheme.is_none() {
        invalid.add(PATH, "is not a URL such as https://git.example/ops/puppet.git or git@git.example:ops/puppet.git");
    } else if scheme == Some(Scheme::Ssh) && repo.known_hosts.trim().is_empty() {
        let advice = "SSH needs the server's host keys: set this to the output of `ssh-keyscan HOST`";
        if repo.secret_name.is_empty() {
            invalid.add("controlRepo.knownHosts", advice);
        } else {
            let message = format!("{advice}, unless the Secret {} has the key known_hosts", repo.secret_name);
            warnings.push(Remark::new("controlRepo.knownHosts", message));
        }
    }
    url
}

/// An HTTP or HTTPS URL, or none for empty text.
pub(super) fn web(path: &str, text: &str, invalid: &mut Invalid) -> Option<String> {
    let url = Some(text.trim()).filter(|url| !url.is_empty())?;
    if url.contains('?') || user_of(url).is_some() {
        invalid.add(path, format!("{EXPOSED}; let the server admit the cluster's addresses instead"));
    } else if !is_one_word(url) || !is_web(url) {
        invalid.add(path, "is not a URL that starts with http:// or https://");
    }
    Some(url.to_owned())
}

const EXPOSED: &str = "must hold no password, token or query, as anyone who can read ConfigMaps would see it";

/// What stands before the host. A careless password may hold a `/`, so any `@` counts.
fn user_of(url: &str) -> Option<&str> {
    url.split_once("://").map_or(url, |(_, rest)| rest).rsplit_once('@').map(|(user, _)| user)
}

/// A token often stands in the user's place, and no git host's is shorter than this. SSH has long names of users.
fn may_be_token(user: &str, url: &str) -> bool {
    !url.starts_with("ssh://") && user.trim_start_matches("gitlab+deploy-token-").len() >= 20
}

fn is_web(url: &str) -> bool {
    let rest = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"));
    rest.is_some_and(|rest| !rest.is_empty() && !rest.starts_with('/'))
}

/// Whether it is safe in a command line and in a line of a configuration file.
fn is_one_word(url: &str) -> bool {
    !url.starts_with('-') && !url.contains(|c: char| c.is_whitespace() || c.is_control() || "\"'\\".contains(c))
}
