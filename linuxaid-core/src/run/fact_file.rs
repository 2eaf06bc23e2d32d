//! Telling from its text that a Ruby file does nothing but define certain facts.

use std::collections::BTreeSet;

/// The facts that a file defines, in lower case.
///
/// None unless it holds only comments, `require`s of libraries, and `Facter.add(NAME) do` blocks with literal names that
/// end with an `end` at the start of a line. Any other file might define any fact, or something that others use.
pub(super) fn names(text: &str) -> Option<BTreeSet<String>> {
    let (mut names, mut is_in_block) = (BTreeSet::new(), false);
    for line in text.lines().map(str::trim_end).filter(|line| !line.trim_start().starts_with('#') && !line.is_empty()) {
        if is_in_block {
            is_in_block = line != "end";
            let adds = ["Facter.add", "Facter::add", "define_fact"].iter().any(|call| line.contains(call));
            if adds || (is_in_block && !line.starts_with([' ', '\t'])) {
                return None;
            }
        } else if let Some(library) = line.strip_prefix("require ") {
            let library = quoted(library).filter(|library| !library.starts_with("facter/"))?;
            library.split('/').all(is_word).then_some(())?;
        } else {
            let name = line.strip_prefix("Facter.add(")?.strip_suffix(") do")?;
            names.insert(name.strip_prefix(':').or_else(|| quoted(name)).filter(|name| is_word(name))?.to_lowercase());
            is_in_block = true;
        }
    }
    Some(names).filter(|names| !names.is_empty() && !is_in_block)
}

fn quoted(text: &str) -> Option<&str> {
    ['\'', '"'].iter().find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote))
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

#[cfg(test)]
mod tests {
    use super::names;

    const BODY: &str = "  setcode do\n    1\n  end\nend\n";

    #[test]
    fn plain_files_give_their_names() {
        let text = format!("# A\nrequire 'puppet/type'\n\nFacter.add(:one) do\n{BODY}Facter.add(\"Two\") do \n{BODY}");
        for text in [text.clone(), text.replace('\n', "\r\n")] {
            assert_eq!(Vec::from_iter(names(&text).unwrap()), ["one", "two"]);
        }
    }

    #[test]
    fn any_other_file_might_do_anything() {
        let plain = format!("Facter.add(:one) do\n{BODY}");
        for text in [
            String::new(),
            format!("Facter.add(\"disk_#{{name}}\") do\n{BODY}"),
            format!("Facter.add(name) do\n{BODY}"),
            format!("Facter.add(:one) do\n  Facter.add(:two) {{}}\n{BODY}"),
            format!("if File.exist?('/a')\n{plain}end"),
            format!("{plain}def helper = 1"),
            format!("{plain}ENV['PATH'] += ':/opt'"),
            format!("require 'facter/util/helper'\n{plain}"),
            format!("require '../helper'\n{plain}"),
            format!("require_relative 'helper'\n{plain}"),
            "Facter.add(:one) do\n  end\nmodule Helper\nend".to_owned(),
        ] {
            assert_eq!(names(&text), None, "{text}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded(1000))]

        #[test]
        fn no_definition_is_overlooked(text in r"(( *Facter\.add\((:a|'b'|c)\) do| *end|  x|é|if y)\n){0,6}") {
            if let Some(names) = names(&text) {
                assert!(!text.contains("(c)") && !text.contains("if y"));
                assert_eq!((names.contains("a"), names.contains("b")), (text.contains(":a"), text.contains("'b'")));
            }
        }
    }
}
