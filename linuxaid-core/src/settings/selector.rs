//! Label selectors, as `kubectl --selector` or a Kubernetes manifest spells them.

use std::{collections::BTreeSet, str::FromStr};

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::model::labels::{self, Labels};

/// Requirements that a node's labels must all meet. The default one has none, and matches every node.
///
/// ```
/// use linuxaid_core::{labels::Labels, settings::selector::Selector};
///
/// let selector: Selector = "zone in (a, b), !spot".parse().unwrap();
/// assert!(selector.matches(&Labels::from_iter([("zone", "a")])));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<Requirement>);

/// What is wrong with a selector.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}; a selector looks like \"role=worker,zone in (a,b),!spot\", or is a map of labels")]
pub struct InvalidSelector(String);

impl Selector {
    /// Reads a string, a map of labels, or a map with `matchLabels` and `matchExpressions`.
    pub fn from_value(value: &Value) -> Result<Self, InvalidSelector> {
        let requirements = match value {
            Value::Null => Ok(Vec::new()),
            Value::String(text) => return text.parse(),
            Value::Object(map) if map.contains_key("matchLabels") || map.contains_key("matchExpressions") => {
                from_manifest(value)
            }
            Value::Object(map) => from_labels(map),
            other => Err(format!("{other} is not a selector")),
        };
        requirements.map(Self).map_err(InvalidSelector)
    }

    /// Whether the labels meet every requirement.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.is_met_by(labels.get(&requirement.key)))
    }

    /// Whether it has no requirement.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromStr for Selector {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, InvalidSelector> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let parts = text.split(|c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        });
        parts.map(|part| from_text(part.trim())).collect::<Result<_, _>>().map(Self).map_err(InvalidSelector)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Requirement {
    key: String,
    test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Test {
    Exists,
    Absent,
    In(BTreeSet<String>),
    NotIn(BTreeSet<String>),
    Above(i64),
    Below(i64),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Manifest {
    match_labels: Option<Map<String, Value>>,
    match_expressions: Option<Vec<Expression>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expression {
    key: String,
    operator: String,
    values: Option<BTreeSet<String>>,
}

impl Requirement {
    fn new(key: &str, test: Test) -> Result<Self, String> {
        if !labels::is_key(key) {
            return Err(format!("{key:?} is not a label's name"));
        }
        if let Test::In(values) | Test::NotIn(values) = &test
            && let Some(value) = values.iter().find(|value| !labels::is_value(value))
        {
            return Err(format!("{value:?} is not a label's value"));
        }
        Ok(Self { key: key.to_owned(), test })
    }

    fn is_met_by(&self, value: Option<&str>) -> bool {
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match &self.test {
            Test::Exists => value.is_some(),
            Test::Absent => value.is_none(),
            Test::In(values) => value.is_some_and(|value| values.contains(value)),
            Test::NotIn(values) => !value.is_some_and(|value| values.contains(value)),
            Test::Above(bound) => number().is_some_and(|number| number > *bound),
            Test::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

fn from_text(text: &str) -> Result<Requirement, String> {
    if let Some(key) = text.strip_prefix('!') {
        return Requirement::new(key.trim_start(), Test::Absent);
    }
    let (key, rest) =
        text.split_at(text.find(|c: char| c.is_whitespace() || "=!<>(".contains(c)).unwrap_or(text.len()));
    let test = test_from_text(rest.trim_start()).ok_or_else(|| format!("{text:?} is not a requirement"))?;
    Requirement::new(key, test)
}

fn test_from_text(text: &str) -> Option<Test> {
    if text.is_empty() {
        return Some(Test::Exists);
    }
    let (operator, operand) = ["==", "=", "!=", ">", "<", "in", "notin"]
        .into_iter()
        .find_map(|operator| Some((operator, text.strip_prefix(operator)?.trim_start())))?;
    let one = || BTreeSet::from([operand.to_owned()]);
    let set = || Some(operand.strip_prefix('(')?.strip_suffix(')')?.split(',').map(|v| v.trim().to_owned()).collect());
    Some(match operator {
        "==" | "=" => Test::In(one()),
        "!=" => Test::NotIn(one()),
        ">" => Test::Above(operand.parse().ok()?),
        "<" => Test::Below(operand.parse().ok()?),
        "in" => Test::In(set()?),
        _ => Test::NotIn(set()?),
    })
}

fn from_labels(labels: &Map<String, Value>) -> Result<Vec<Requirement>, String> {
    let requirement = |(key, value): (&String, &Value)| match value {
        Value::String(value) => Requirement::new(key, Test::In(BTreeSet::from([value.clone()]))),
        _ => Err(format!("the value of {key:?} must be in quotes, as in \"true\" or \"\"")),
    };
    labels.iter().map(requirement).collect()
}

fn from_manifest(value: &Value) -> Result<Vec<Requirement>, String> {
    let manifest = Manifest::deserialize(value).map_err(|error| error.to_string())?;
    let mut requirements = from_labels(&manifest.match_labels.unwrap_or_default())?;
    for Expression { key, operator, values } in manifest.match_expressions.unwrap_or_default() {
        let test = match (operator.as_str(), values.filter(|values| !values.is_empty())) {
            ("In", Some(values)) => Test::In(values),
            ("NotIn", Some(values)) => Test::NotIn(values),
            ("Exists", None) => Test::Exists,
            ("DoesNotExist", None) => Test::Absent,
            _ => return Err(format!("{key:?} needs In or NotIn with values, or Exists or DoesNotExist without")),
        };
        requirements.push(Requirement::new(&key, test)?);
    }
    Ok(requirements)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn matches_as_kubernetes_does() {
        let labels = Labels::from_iter([("zone", "a"), ("example.com/role", ""), ("cores", "8")]);
        let expression =
            |operator, values| json!({"matchExpressions": [{"key": "zone", "operator": operator, "values": values}]});
        for (selector, expected) in [
            (json!(" "), true),
            (json!("zone == a , example.com/role"), true),
            (json!("zone=a,spot"), false),
            (json!("!example.com/role"), false),
            (json!("example.com/role="), true),
            (json!("spot="), false),
            (json!("spot!=true"), true),
            (json!("zone in (b, a),spot notin (x)"), true),
            (json!("zone notin(a)"), false),
            (json!("cores>4,cores<16"), true),
            (json!("zone>4"), false),
            (json!({}), true),
            (json!({"zone": "a", "example.com/role": ""}), true),
            (json!({"matchLabels": {"zone": "b"}}), false),
            (expression("In", json!(["a"])), true),
            (expression("DoesNotExist", json!([])), false),
        ] {
            assert_eq!(Selector::from_value(&selector).unwrap().matches(&labels), expected, "{selector}");
        }
    }

    #[test]
    fn refuses_what_kubernetes_does() {
        for text in ["a,", ",", "!", "!a=b", "a: b", "a in b", "a in (b", "a=b c", "a=b=c", "a>x", "a/b/c", "=b"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
        let misspelt = json!({"matchLabels": {}, "matchExpression": []});
        for value in [json!(["a"]), misspelt, json!({"matchExpressions": [{"key": "a", "operator": "In"}]})] {
            assert!(Selector::from_value(&value).is_err(), "{value}");
        }
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn no_text_is_taken_for_all_nodes(text in "[aé!=,()<]([aé1 !=,()<>]| in | notin ){0,8}") {
            prop_assert!(!text.parse::<Selector>().is_ok_and(|selector| selector.is_empty()));
        }
    }
}
