//! The modules that a `Puppetfile` asks for. The file is read, never run.

mod syntax;

use std::collections::BTreeMap;

use self::syntax::Call;
use super::{invalid_repo, refs::Wanted, tree};
use crate::model::{names::GitRef, reason::Problem};

/// The file's path in a control repo.
pub const PATH: &str = "Puppetfile";

/// A module that comes from git.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitModule {
    /// Its repository.
    pub url: String,
    /// Its version.
    pub wanted: Wanted,
}

/// The git modules to install, by their path in the environment.
///
/// A module that the control repo already holds, by `is_vendored(path)`, is used as it is. `control_ref` is the full
/// name of the control repo's own ref.
pub fn modules(
    text: &str,
    control_ref: Option<&str>,
    is_vendored: impl Fn(&str) -> bool,
) -> Result<BTreeMap<String, GitModule>, Problem> {
    let calls = syntax::calls(text).map_err(not_understood)?;
    let mut directory = "modules";
    let mut modules = BTreeMap::new();
    let mut unavailable = Vec::new();
    for call in &calls {
        match (call.name.as_str(), call.arguments.first()) {
            ("forge", Some(_)) => {}
            ("moduledir", Some(path)) => directory = path,
            ("mod", Some(title)) => {
                let path = install_path(call, title, directory)?;
                if is_vendored(&path) || option(call, "local") == Some("true") {
                    continue;
                }
                let source = option(call, "source").filter(|_| matches!(option(call, "type"), Some("git" | ":git")));
                let Some(url) = option(call, "git").or(source) else {
                    unavailable.push(format!("{title} (as {path})"));
                    continue;
                };
                let module = GitModule { url: url.to_owned(), wanted: wanted(call, control_ref)? };
                if modules.insert(path, module).is_some() {
                    return Err(at(call, &format!("the module {title} is listed twice. Remove one")));
                }
            }
            _ => return Err(not_understood(call.line)),
        }
    }
    if !unavailable.is_empty() {
        return Err(invalid_repo(format!(
            "The Puppetfile names modules that are neither in the control repo nor from git, and nothing is \
             downloaded from the Forge. Commit each, or give it a :git source: {}.",
            unavailable.join(", ")
        )));
    }
    Ok(modules)
}

fn option<'a>(call: &'a Call, key: &str) -> Option<&'a str> {
    call.options.get(key).map(String::as_str)
}

fn install_path(call: &Call, title: &str, module_directory: &str) -> Result<String, Problem> {
    let name = title.split_once(['/', '-']).map_or(title, |(_, name)| name);
    let directory = option(call, "install_path").unwrap_or(module_directory);
    let parts: Vec<&str> = directory.split('/').filter(|part| !matches!(*part, "" | ".")).chain([name]).collect();
    if directory.starts_with('/') || !parts.iter().all(|part| tree::is_plain(part.as_bytes())) {
        return Err(at(call, &format!("{title} would be installed outside the environment. Use a path inside it")));
    }
    Ok(parts.join("/"))
}

fn wanted(call: &Call, control_ref: Option<&str>) -> Result<Wanted, Problem> {
    let parse = |name: String| name.parse::<GitRef>().map_err(|error| at(call, &error.to_string()));
    let kinds = [("commit", ""), ("tag", "refs/tags/"), ("branch", "refs/heads/"), ("ref", ""), ("version", "")];
    let mut names = Vec::new();
    match kinds.iter().find_map(|(key, prefix)| Some((option(call, key)?, prefix))) {
        Some((":control_branch", _)) => match control_ref.and_then(|name| name.splitn(3, '/').nth(2)) {
            Some(name) => names.push(parse(name.to_owned())?),
            None if call.options.contains_key("default_branch") => {}
            None => return Err(at(call, ":control_branch needs a :default_branch when the ref is a commit id")),
        },
        Some((name, prefix)) => match Wanted::from(Some(parse(name.to_owned())?)) {
            commit @ Wanted::Commit(_) => return Ok(commit),
            _ => names.push(parse(format!("{prefix}{name}"))?),
        },
        None => {}
    }
    names.extend(option(call, "default_branch").map(|name| parse(name.to_owned())).transpose()?);
    Ok(if names.is_empty() { Wanted::DefaultBranch } else { Wanted::Named(names) })
}

fn at(call: &Call, complaint: &str) -> Problem {
    invalid_repo(format!("Puppetfile, line {}: {complaint}.", call.line))
}

fn not_understood(line: usize) -> Problem {
    invalid_repo(format!(
        "Puppetfile, line {line}: only mod, moduledir and forge with plain strings and symbols can be read. \
         The file is not run as Ruby."
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Vec<String>, String> {
        let modules = modules(text, Some("refs/heads/team/x"), |path| path == "modules/vendored");
        let line = |(path, module): (String, GitModule)| match module.wanted {
            Wanted::Named(names) => {
                format!("{path} {} {}", module.url, names.iter().map(GitRef::as_str).collect::<Vec<_>>().join("|"))
            }
            other => format!("{path} {} {other:?}", module.url),
        };
        modules.map(|modules| modules.into_iter().map(line).collect()).map_err(|problem| problem.message)
    }

    #[test]
    fn reads_the_forms_that_r10k_documents() {
        let text = "forge 'https://forge.example' # unused\n\
            =begin\nmod 'commented/out'\n=end\n\
            mod 'puppetlabs/vendored', :latest\n\
            mod 'mine', :local => true\n\
            mod 'puppetlabs-a',\n  # why\n  :git => 'A#1',\n\n  :tag => 'v1'\n\
            mod \"b\", git: \"B\", branch: :control_branch, default_branch: 'main'\n\
            mod('c', {\n :git => 'C',\n :install_path => './site/',\n})\n\
            moduledir 'third'; mod 'd', type: 'git', source: 'D', version: 'x'\n\
            mod 'e', :git => 'E', :commit => '1111111111111111111111111111111111111111'";
        let expected = [
            "modules/a A#1 refs/tags/v1",
            "modules/b B team/x|main",
            "site/c C DefaultBranch",
            "third/d D x",
            "third/e E Commit(CommitId(\"1111111111111111111111111111111111111111\"))",
        ];
        assert_eq!(read(text).unwrap(), expected);
        assert_eq!(
            read(&crate::model::text::decode(format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")).as_bytes()))
                .unwrap(),
            expected
        );
    }

    #[test]
    fn what_cannot_be_installed_is_named() {
        for (text, expected) in [
            (
                "mod 'puppetlabs/stdlib', '9.0.0'\nmod 'a-b'",
                "puppetlabs/stdlib (as modules/stdlib), a-b (as modules/b)",
            ),
            ("\nmod 'a', git: \"#{base}/a\"", "line 2: only mod"),
            ("require 'x'", "line 1: only mod"),
            ("mod 'a', git: 'A' if x", "line 1: only mod"),
            ("mod 'a', git: 'A", "line 1: only mod"),
            ("mod 'a',", "line 1: only mod"),
            ("mod 'a', git: 'A'\nmod 'x/a', git: 'B'", "line 2: the module x/a is listed twice"),
            ("mod 'a', git: 'A', install_path: '../x'", "outside the environment"),
            ("moduledir '/etc'\nmod 'a', git: 'A'", "outside the environment"),
            ("mod 'a/..', git: 'A'", "outside the environment"),
            ("mod 'a', git: 'A', ref: 'a b'", "is not a git tag"),
        ] {
            let message = read(text).unwrap_err();
            assert!(message.contains(expected), "{text}: {message}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded(1000))]

        #[test]
        fn no_text_puts_a_module_outside_the_checkout(
            text in r#"(mod '(a|\.\.|b/c|é)', git: 'https://h/r'|moduledir |, install_path: |'\.\./x'|'/x'|'m'|:tag|=>|[ ,#"'\\\r\n]|\n){0,10}"#
        ) {
            for path in modules(&text, None, |_| false).unwrap_or_default().keys() {
                assert!(path.split('/').all(|part| !["", ".."].contains(&part)), "{path}");
            }
        }
    }
}
