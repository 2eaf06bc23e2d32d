//! A node with the account tools, and a Puppet for users, groups, keys and files.

use base64::prelude::{BASE64_STANDARD, Engine};
pub use futures::executor::block_on as wait;
use serde_json::{Value, json};

use crate::hiera::{FILES, USERS};
use crate::model::reason::{Problem, Reason};
use crate::model::{assignment::Mode, inputs::RunInputs, outcome::Outcome};
use crate::ports::host::{Command, Exit, Finished, HostFile};
use crate::ports::puppet::Reviewer;
use crate::ports::puppet::catalog::{Catalog, Resource};
use crate::run::ledger::{Keeper, users::LOCKED_DAY};
use crate::testing::host::{FakeHost, HostState};

pub struct Node {
    pub host: FakeHost,
    pub inputs: RunInputs,
}

/// The base64 of a key.
pub fn key(number: u8) -> String {
    BASE64_STANDARD.encode([&b"\0\0\0\x0bssh-ed25519\0\0\0\x20"[..], &[number; 32]].concat())
}

pub fn spell(outcome: &Outcome) -> Vec<String> {
    let changes = outcome.findings.changes.iter().map(|it| format!("{} {} {}", it.resource, it.property, it.to));
    Vec::from_iter(std::collections::BTreeSet::from_iter(changes))
}

impl Node {
    /// With `root`, who has key 8, and `ubuntu`, who has key 9 and the group `sudo`.
    pub fn new() -> Self {
        let host = FakeHost::default()
            .with_file("/etc/passwd", "root:x:0:0::/root:/bin/sh\nubuntu:x:1000:1000::/home/ubuntu:/bin/sh\n")
            .with_file("/etc/shadow", "root:*:::::::\nubuntu:!:::::::\n")
            .with_file("/etc/group", "adm:x:4:\nsudo:x:27:ubuntu\n")
            .with_file("/etc/sudoers", "%sudo ALL=ALL\n@includedir /etc/sudoers.d\n")
            .with_file("/root/.ssh/authorized_keys", &format!("ssh-ed25519 {}\n", key(8)))
            .with_file("/home/ubuntu/.ssh/authorized_keys", &format!("ssh-ed25519 {}\n", key(9)))
            .with_programs(tools);
        host.state().now = "2027-01-05T00:00:00Z".parse().unwrap();
        let code = json!({ "repo": { "url": "https://git.example/control.git", "commit": "a".repeat(40) } });
        let program = json!({ "code": code, "certname": "prod.example", "environment": "main", "settings": {} });
        let inputs = json!({ "program": program, "data": {}, "secretStrings": [], "overlay": {} });
        Self { host, inputs: serde_json::from_value(inputs).unwrap() }
    }

    pub fn put(&self, path: &str, text: &str) {
        self.host.state().files.insert(path.to_owned(), HostFile::public(text));
    }

    /// Returns the ledger's own changes.
    #[track_caller]
    pub fn enforce(&self, data: &Value) -> Vec<String> {
        let outcome = self.run(data, Mode::Enforce);
        assert_eq!(outcome.summary.problem, None);
        spell(&outcome)
    }

    pub fn report(&self, data: &Value) -> Outcome {
        self.run(data, Mode::Report)
    }

    pub fn run(&self, data: &Value, mode: Mode) -> Outcome {
        self.run_until(data, mode, Some(Outcome::default()))
    }

    pub fn enforce_and_fail(&self, data: &Value) {
        self.run_until(data, Mode::Enforce, Some(Problem::new(Reason::ResourceFailed, "no").into()));
    }

    pub fn enforce_and_get_killed(&self, data: &Value) {
        self.run_until(data, Mode::Enforce, None);
    }

    pub fn apply_without_ledger(&self, data: &Value) {
        catalog(data).resources.iter().for_each(|resource| apply(resource, &mut self.host.state()));
    }

    /// All that the account has, such as `key1 password %adm rule`, and whether it is `locked`.
    pub fn access(&self, name: &str) -> String {
        let state = self.host.state();
        let Some(shadow) = row(&state, "/etc/shadow", name) else { return "missing".to_owned() };
        let holds = |directory: &str, word: &str| {
            state.files.iter().any(|(path, file)| path.starts_with(directory) && file.text().contains(word))
        };
        let keys = (0..10).filter(|number| holds(&format!("{}/.ssh/", home(name)), &key(*number)));
        let mut words = Vec::from_iter(keys.map(|number| format!("key{number}")));
        words.extend(shadow[1].starts_with('$').then(|| "password".into()));
        let is_in = |group: &&str| row(&state, "/etc/group", group).unwrap()[3].split(',').any(|it| it == name);
        words.extend(["adm", "sudo"].into_iter().filter(is_in).map(|group| format!("%{group}")));
        words.extend(holds("/etc/sudoers.d/", &format!("{name} ALL")).then(|| "rule".into()));
        words.extend((shadow[7] == LOCKED_DAY).then(|| "locked".into()));
        words.join(" ")
    }

    fn run_until(&self, data: &Value, mode: Mode, end: Option<Outcome>) -> Outcome {
        let inputs = RunInputs { data: data.as_object().unwrap().clone(), ..self.inputs.clone() };
        let (keeper, catalog) = (Keeper::new(&self.host, &inputs, mode), catalog(data));
        let skipped = wait(keeper.review(&catalog)).unwrap();
        let applied = catalog.resources.iter().filter(|it| mode == Mode::Enforce && !skipped.contains(&it.reference()));
        applied.for_each(|resource| apply(resource, &mut self.host.state()));
        let Some(mut outcome) = end else { return Outcome::default() };
        wait(keeper.after_puppet(&mut outcome));
        outcome
    }
}

/// From references and their attributes. Users and files are the values', except for files below `/repo`.
fn catalog(data: &Value) -> Catalog {
    let (mut catalog, mut values) = (Catalog::default(), json!({ USERS: {}, FILES: {} }));
    for (reference, given) in data.as_object().unwrap() {
        let (kind, title) = reference.trim_end_matches(']').split_once('[').unwrap();
        let list =
            |value: &Value| serde_json::from_value(if value.is_array() { value.clone() } else { json!([value]) });
        let attributes = given.as_object().unwrap().iter().map(|(name, value)| (name.clone(), list(value).unwrap()));
        let name = given["name"].as_str().unwrap_or(title).to_owned();
        match kind {
            "User" => values[USERS][title] = given.clone(),
            "File" if title.starts_with("/etc") || title.starts_with("/var") => values[FILES][title] = json!({}),
            _ => {}
        }
        catalog.resources.push(Resource {
            kind: kind.into(),
            title: title.into(),
            name,
            attributes: attributes.collect(),
        });
    }
    catalog.resources.sort_by_key(|resource| resource.kind != "User");
    Catalog { values: values.as_object().unwrap().clone(), ..catalog }
}

fn apply(resource: &Resource, state: &mut HostState) {
    let name = resource.name.as_str();
    assert_ne!((resource.kind.as_str(), resource.get("ensure")), ("User", Some("absent")), "{name} would be deleted");
    match resource.kind.as_str() {
        "User" => {
            if row(state, "/etc/passwd", name).is_none() {
                let uid = 1000 + state.files["/etc/passwd"].content.len();
                append(state, "/etc/passwd", &format!("{name}:x:{uid}:{uid}::{}:/bin/sh", home(name)));
                append(state, "/etc/shadow", &format!("{name}:!:::::::"));
            }
            resource.list("groups").iter().for_each(|group| set_member(state, group, name, true));
            resource.list("password").iter().for_each(|hash| set(state, "/etc/shadow", name, 1, hash));
            resource.list("expiry").iter().for_each(|_| set(state, "/etc/shadow", name, 7, LOCKED_DAY));
        }
        "Group" => resource.list("members").iter().for_each(|member| set_member(state, name, member, true)),
        "Ssh_authorized_key" => {
            let path = home(resource.get("user").unwrap()) + "/.ssh/authorized_keys";
            append(state, &path, &format!("ssh-ed25519 {}", resource.get("key").unwrap()));
        }
        "File" => {
            if let Some(content) = resource.get("content") {
                state.links.remove(name);
                state.files.insert(name.to_owned(), HostFile::public(content));
            }
        }
        _ => {}
    }
}

fn tools(command: &Command, state: &mut HostState) -> Finished {
    match Vec::from_iter(command.words.iter().map(String::as_str))[..] {
        ["chage", "--expiredate", day, "--", name] => set(state, "/etc/shadow", name, 7, day.trim_start_matches("-1")),
        ["gpasswd", "--delete", name, "--", group] => set_member(state, group, name, false),
        _ => {
            if let Some((name, hash)) = command.environment.get("ENTRY").and_then(|entry| entry.split_once(':')) {
                set(state, "/etc/shadow", name, 1, hash);
            }
        }
    }
    Finished { exit: Exit::Code(0), output: String::new() }
}

fn home(name: &str) -> String {
    if name == "root" { "/root".to_owned() } else { format!("/home/{name}") }
}

fn row(state: &HostState, path: &str, name: &str) -> Option<Vec<String>> {
    let text = state.files[path].text();
    text.lines().map(|line| Vec::from_iter(line.split(':').map(str::to_owned))).find(|row| row[0] == name)
}

fn set(state: &mut HostState, path: &str, name: &str, field: usize, value: &str) {
    let mut fields = row(state, path, name).unwrap();
    let old = fields.join(":") + "\n";
    fields[field] = value.to_owned();
    let text = state.files[path].text().replace(&old, &(fields.join(":") + "\n"));
    state.files.insert(path.to_owned(), HostFile::public(text));
}

fn set_member(state: &mut HostState, group: &str, name: &str, is_member: bool) {
    let old = row(state, "/etc/group", group).unwrap().remove(3);
    let members = old.split(',').filter(|other| !other.is_empty() && *other != name).chain(is_member.then_some(name));
    set(state, "/etc/group", group, 3, &Vec::from_iter(members).join(","));
}

fn append(state: &mut HostState, path: &str, line: &str) {
    let file = state.files.entry(path.to_owned()).or_insert(HostFile::public(""));
    if !file.text().contains(line) {
        file.content.extend(format!("{line}\n").bytes());
    }
}
