//! Which commit a name means, and how to get a commit from a server.

use std::collections::BTreeMap;

use super::remote::Remote;
use crate::model::code::Pin;
use crate::model::names::{CommitId, GitRef};
use crate::model::reason::{Problem, Reason};

const TAGS: &str = "refs/tags/";
const BRANCHES: &str = "refs/heads/";
const HEAD: &str = "HEAD";

/// What a user asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// The newest release tag, or the default branch where there is none.
    NewestRelease,
    /// The server's default branch.
    DefaultBranch,
    /// A commit.
    Commit(CommitId),
    /// The first of these tags or branches that exists.
    Named(Vec<GitRef>),
}

impl From<Option<GitRef>> for Wanted {
    fn from(reference: Option<GitRef>) -> Self {
        let Some(reference) = reference else { return Self::NewestRelease };
        reference.as_str().to_ascii_lowercase().parse().map_or_else(|_| Self::Named(vec![reference]), Self::Commit)
    }
}

impl Wanted {
    /// Pins it to a commit. The server is asked for its refs only if that is needed.
    pub fn pin(&self, url: &str, list: impl FnOnce(&Remote) -> Result<Refs, Problem>) -> Result<Pin, Problem> {
        let remote = Remote::parse(url)?;
        let (refs, names) = match self {
            Self::Commit(commit) => return Ok(Pin { url: url.to_owned(), reference: None, commit: commit.clone() }),
            Self::Named(names) => (list(&remote)?, names.as_slice()),
            Self::NewestRelease | Self::DefaultBranch => (list(&remote)?, [].as_slice()),
        };
        let found = match self {
            Self::NewestRelease => refs.newest_release().or_else(|| refs.named(HEAD)),
            Self::DefaultBranch => refs.named(HEAD),
            _ => names.iter().find_map(|name| refs.named(name.as_str())),
        };
        let (name, tip) = found.ok_or_else(|| not_found(&remote, names))?;
        Ok(Pin { url: url.to_owned(), reference: Some(name.clone()), commit: tip.commit.clone() })
    }
}

/// The refs that a server offers.
#[derive(Debug, Default)]
pub struct Refs {
    tips: BTreeMap<String, Tip>,
    default_branch: Option<String>,
}

#[derive(Debug)]
struct Tip {
    commit: CommitId,
    tag_object: Option<CommitId>,
}

/// One try at getting a commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fetch {
    /// Refs, patterns of refs, or a commit id.
    pub sources: Vec<String>,
    /// How many commits to get of each.
    pub depth: i32,
    /// Servers may refuse this kind of request, so its failure says nothing.
    pub optional: bool,
}

impl Refs {
    /// Takes one line of the server's list, in the server's order.
    pub fn add(&mut self, name: &str, id: CommitId, points_to: Option<&str>) {
        if name == HEAD {
            self.default_branch = points_to.map(str::to_owned);
        }
        if let Some(tip) = name.strip_suffix("^{}").and_then(|tag| self.tips.get_mut(tag)) {
            tip.tag_object = Some(std::mem::replace(&mut tip.commit, id));
        } else {
            self.tips.insert(name.to_owned(), Tip { commit: id, tag_object: None });
        }
    }

    /// The annotated tag that `reference` is, as long as it leads to `commit`.
    pub fn tag_object(&self, reference: &str, commit: &CommitId) -> Option<&CommitId> {
        self.tips.get(reference).filter(|tip| tip.commit == *commit)?.tag_object.as_ref()
    }

    /// The ways to get a commit, cheapest first. If none of them brings it, it is gone.
    pub fn fetches(&self, reference: Option<&str>, commit: &CommitId) -> Vec<Fetch> {
        let own = reference.and_then(|name| self.tips.get_key_value(name));
        let fetch = |sources: &[String], depth, optional| Fetch { sources: sources.to_vec(), depth, optional };
        let mut fetches = vec![match own.into_iter().chain(&self.tips).find(|(_, tip)| tip.commit == *commit) {
            Some((name, _)) => fetch(std::slice::from_ref(name), 1, false),
            None => fetch(&[commit.to_string()], 1, true),
        }];
        if let Some((name, _)) = own.or_else(|| self.named(HEAD)) {
            fetches.extend([16, 256].map(|depth| fetch(std::slice::from_ref(name), depth, false)));
        }
        // Git's own value for "the whole history".
        fetches.push(fetch(&[format!("{BRANCHES}*"), format!("{TAGS}*")], i32::MAX, false));
        fetches
    }

    /// As in git, a tag comes before a branch of the same name.
    fn named(&self, name: &str) -> Option<(&String, &Tip)> {
        let name = self.default_branch.as_deref().filter(|_| name == HEAD).unwrap_or(name);
        ["", "refs/", TAGS, BRANCHES].iter().find_map(|prefix| self.tips.get_key_value(&format!("{prefix}{name}")))
    }

    fn newest_release(&self) -> Option<(&String, &Tip)> {
        let releases = self.tips.iter().filter_map(|entry| Some((release(entry.0.strip_prefix(TAGS)?)?, entry)));
        releases.max_by(|(one, _), (other, _)| one.cmp(other)).map(|(_, entry)| entry)
    }
}

/// The tag's name, if `reference` is a tag.
pub fn tag_name(reference: Option<&str>) -> Option<&str> {
    reference?.strip_prefix(TAGS)
}

/// The problem of a commit that no fetch brought.
pub fn commit_gone(remote: &Remote, commit: &CommitId) -> Problem {
    let message = format!("No branch or tag of {remote} holds the commit {commit}. Push it, or use another ref.");
    Problem::new(Reason::CommitGone, message)
}

/// The numbers of a tag such as `v1.10.0` or `2.1+build5`. A pre-release has none.
fn release(tag: &str) -> Option<Vec<u64>> {
    let version = tag.strip_prefix(['v', 'V']).unwrap_or(tag).split('+').next()?;
    let numbers: Vec<u64> = version.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    (numbers.len() >= 2).then_some(numbers)
}

fn not_found(remote: &Remote, names: &[GitRef]) -> Problem {
    let is_short_id = |name: &GitRef| name.as_str().len() >= 7 && name.as_str().bytes().all(|b| b.is_ascii_hexdigit());
    let listed = names.iter().map(|name| format!("{:?}", name.as_str())).collect::<Vec<_>>().join(" or ");
    let message = match names {
        [] => format!("{remote} has no default branch. Push one, or name a ref."),
        [name] if is_short_id(name) => {
            format!("{remote} has no tag or branch {listed}. A commit id needs all 40 digits.")
        }
        _ => format!("{remote} has no tag or branch {listed}. Push it, or name another ref."),
    };
    Problem::new(Reason::RefNotFound, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(number: usize) -> CommitId {
        format!("{number:040x}").parse().unwrap()
    }

    /// `main` is at commit 0, and each name at its position from 1.
    fn server(names: &[&str]) -> Refs {
        let mut refs = Refs::default();
        refs.add("HEAD", id(0), Some("refs/heads/main"));
        refs.add("refs/heads/main", id(0), None);
        for (index, name) in names.iter().enumerate() {
            refs.add(&format!("refs/{name}"), id(index + 1), None);
        }
        refs
    }

    fn pin(names: &[&str], reference: &str) -> Result<Pin, Problem> {
        Wanted::from(reference.parse().ok()).pin("https://h/r", |_| Ok(server(names)))
    }

    #[test]
    fn a_name_means_what_it_means_to_git() {
        let releases =
            ["tags/v1.9.0", "tags/v1.10.0", "tags/v2.0.0-rc1", "tags/nightly", "tags/20270101", "heads/v3.0"];
        for (names, reference, expected) in [
            (&releases[..], "", "refs/tags/v1.10.0"),
            (&["tags/v1.9.9", "tags/1.10+build5"], "", "refs/tags/1.10+build5"),
            (&["tags/nightly"], "", "refs/heads/main"),
            (&[], "", "refs/heads/main"),
            (&[], "HEAD", "refs/heads/main"),
            (&["heads/x", "tags/x"], "x", "refs/tags/x"),
            (&["heads/x", "tags/x"], "refs/heads/x", "refs/heads/x"),
            (&["heads/feature/x"], "feature/x", "refs/heads/feature/x"),
        ] {
            assert_eq!(pin(names, reference).unwrap().reference.unwrap(), expected, "{names:?} {reference}");
        }
    }

    #[test]
    fn an_annotated_tag_is_pinned_to_its_commit() {
        let names = ["tags/v1.0", "tags/v1.0^{}"];
        assert_eq!(pin(&names, "v1.0").unwrap().commit, id(2));
        assert_eq!(server(&names).tag_object("refs/tags/v1.0", &id(2)), Some(&id(1)));
        assert_eq!(server(&names).tag_object("refs/tags/v1.0", &id(0)), None);
    }

    #[test]
    fn a_commit_id_needs_no_server() {
        let wanted = Wanted::from("AB".repeat(20).parse().ok());
        let pin = wanted.pin("https://h/r", |_| panic!("asked the server")).unwrap();
        assert_eq!((pin.reference, pin.commit.to_string()), (None, "ab".repeat(20)));
    }

    #[test]
    fn a_missing_ref_is_named() {
        let problem = pin(&[], "v9").unwrap_err();
        assert_eq!(problem.reason, Reason::RefNotFound);
        assert!(problem.message.starts_with("https://h/r has no tag or branch \"v9\"."));
        assert!(pin(&[], "abc1234").unwrap_err().message.contains("40 digits"));
    }

    #[test]
    fn a_commit_that_was_left_behind_is_sought_ever_deeper() {
        let refs = server(&["heads/other"]);
        let plan = |commit| {
            let fetches = refs.fetches(Some("refs/heads/main"), &id(commit));
            fetches.iter().map(|fetch| format!("{} {}", fetch.sources.join(","), fetch.depth)).collect::<Vec<_>>()
        };
        assert_eq!(plan(0)[0], "refs/heads/main 1");
        assert_eq!(plan(1)[0], "refs/heads/other 1");
        let everything = "refs/heads/*,refs/tags/* 2147483647";
        assert_eq!(plan(7), [&format!("{} 1", id(7)), "refs/heads/main 16", "refs/heads/main 256", everything]);
    }
}
