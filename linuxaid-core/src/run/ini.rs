//! Reads `name = value` files: puppet.conf, environment.conf and os-release.

/// The last value of `name` in one of `sections`. What comes before any section is in `main`.
pub(super) fn get<'a>(text: &'a str, sections: &[&str], name: &str) -> Option<&'a str> {
    let mut section = "main";
    let mut found = None;
    for line in text.lines().map(str::trim) {
        if let Some((header, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            section = header.trim();
        } else if let Some((key, value)) = line.split_once('=')
            && key.trim_end() == name
            && sections.contains(&section)
        {
            found = Some(value.trim().trim_matches(['"', '\'']));
        }
    }
    found.filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded(1000))]

        #[test]
        fn the_last_value_wins_whatever_comes_before(
            before in r#"(\[|\]|agent|server|=|é|"|#| |\r|\n){0,16}"#,
            line in r#"(server=x|  server = "x" |server\t=\t'x')\r?\n?"#,
        ) {
            assert_eq!(get(&format!("{before}\n[main]\n{line}"), &["main"], "server"), Some("x"));
        }
    }
}
