//! Checks that each folder of the core uses only those below it.

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::process::Capture;

/// From the top down. Folders that share a line may not use each other.
const LAYERS: [&[&str]; 6] =
    [&["fleet", "run", "view", "testing"], &["planner"], &["settings"], &["hiera", "repo"], &["ports"], &["model"]];
const SOURCE: &str = "linuxaid-core/src/";

pub fn check(sh: &Shell) -> Result<()> {
    for path in cmd!(sh, "git ls-files --cached --others --exclude-standard {SOURCE}*.rs").text()?.lines() {
        let module = path.trim_start_matches(SOURCE).trim_end_matches(".rs");
        if module != "lib" && !module.split('/').any(|part| part == "tests") {
            check_module(module, &sh.read_file(path)?)?;
        }
    }
    Ok(())
}

fn check_module(module: &str, source: &str) -> Result<()> {
    let layer = |folder: &str| LAYERS.iter().position(|folders| folders.contains(&folder));
    let own = module.split('/').next().unwrap_or_default();
    let height =
        layer(own).with_context(|| format!("{own} has no layer; put it in a folder that {} lists", file!()))?;
    let lines = source.lines().take_while(|line| !line.ends_with("mod tests {"));
    let code: String = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
    let to_root = "super::".repeat(module.split('/').count());
    for used in ["crate::", &to_root].iter().flat_map(|root| code.split(root).skip(1)).flat_map(first_names) {
        ensure!(used == own || layer(&used) > Some(height), "{module}.rs uses {used}, which is no folder below {own}");
    }
    Ok(())
}

/// The first name of a path, or of each path in a group such as `{a::b, c::{d, e}}`.
fn first_names(path: &str) -> Vec<String> {
    let name = |path: &str| path.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let (mut names, mut depth) = (vec![name(path)], 0);
    for (index, character) in path.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (depth, character) {
            (0, _) => break,
            (1, '{' | ',') => names.push(name(&path[index + 1..])),
            _ => {}
        }
    }
    names.retain(|name: &String| !name.is_empty());
    names
}

#[cfg(test)]
mod tests {
    use super::check_module;

    #[test]
    fn a_folder_may_use_only_itself_and_those_below() {
        for (module, source, is_allowed) in [
            ("planner/due", "use crate::{model::{a, run}, planner::b, settings};", true),
            ("planner/due", "/// See [`crate::fleet`].\nuse super::Clock;", true),
            ("planner/due", "use crate::{model::{a, b},\n fleet::c};", false),
            ("planner/due", "fn f() { super::super::run::g() }", false),
            ("hiera", "use crate::repo::refs;", false),
            ("fleet", "use crate::hash::ShortHash;", false),
            ("helpers", "", false),
        ] {
            assert_eq!(check_module(module, source).is_ok(), is_allowed, "{module}: {source}");
        }
    }
}
