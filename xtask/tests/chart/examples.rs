//! The values in `chart/examples` and in the manual.

use anyhow::{Context, Result};
use serde_json::Value;
use xtask::workspace;

use crate::helm::BASE;
use crate::values::agreed;

#[test]
fn every_example_installs_and_says_what_it_needs() -> Result<()> {
    let sh = workspace::shell()?;
    let paths = sh.read_dir("chart/examples")?;
    assert!(!paths.is_empty());
    for path in paths {
        let text = sh.read_file(&path)?;
        assert!(text.contains("\n# Needs: "), "{path:?}");
        let document: Value = serde_yaml::from_str(&text)?;
        let values = document.pointer("/spec/source/helm/valuesObject").map_or(text, Value::to_string);
        assert_eq!(agreed(&[&values]).with_context(|| format!("{path:?}"))?.warnings, []);
    }
    Ok(())
}

/// A block that is fenced as `yaml` holds values, unless it is a manifest. Other YAML is fenced as `yml`.
#[test]
fn the_values_in_the_manual_install() -> Result<()> {
    let sh = workspace::shell()?;
    let mut checked = 0;
    for path in [sh.read_dir(".")?, sh.read_dir("docs")?].concat() {
        if path.extension().is_none_or(|extension| extension != "md") {
            continue;
        }
        let page = sh.read_file(&path)?;
        let blocks = page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
        for block in blocks.filter(|block| !block.contains("apiVersion:")) {
            agreed(&[BASE, block]).with_context(|| format!("{path:?}:\n{block}"))?;
            checked += 1;
        }
    }
    assert!(checked > 0);
    Ok(())
}
