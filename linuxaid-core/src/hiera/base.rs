//! Checking and hashing a pool's data with each node's entry on top, at the cost of the entry and not of the data.

use serde_json::{Map, Value};

use super::{CLASSES, Layer, check::check_part, overlay};
use crate::model::hash::{Salt, ShortHash};
use crate::model::{outcome::json_bytes, reason::Problem};

/// Data that was checked, and that many entries are laid over.
pub(crate) struct Base<'a> {
    data: &'a Map<String, Value>,
    salt: ShortHash,
    digest: u64,
    bytes: usize,
}

impl<'a> Base<'a> {
    pub fn new(data: &'a Map<String, Value>, salt: &Salt) -> Self {
        let salt = ShortHash::of(salt);
        Self { data, salt, digest: digest(salt, data), bytes: json_bytes(data) }
    }

    /// Checks the data with `entry` on top, and gives a digest of it; none if the entry changes nothing.
    pub(crate) fn digest_with(&self, entry: &Layer) -> Result<Option<u64>, Problem> {
        let mut before = touched(self.data, &entry.data);
        let replaced = entry.replace.iter().filter_map(|key| key.root()).map(String::as_str);
        for key in replaced.chain(entry.data.contains_key(CLASSES).then_some(CLASSES)) {
            before.extend(self.data.get_key_value(key).map(|(key, value)| (key.clone(), value.clone())));
        }
        let mut after = before.clone();
        overlay(&mut after, entry);
        check_part(&after, self.bytes + json_bytes(&after) - json_bytes(&before))?;
        let rest = self.digest.wrapping_sub(digest(self.salt, &before));
        Ok((after != before).then(|| rest.wrapping_add(digest(self.salt, &after))))
    }
}

/// The part of `lower` that merging `higher` into it looks at.
fn touched(lower: &Map<String, Value>, higher: &Map<String, Value>) -> Map<String, Value> {
    let part = |(key, higher): (&String, &Value)| match (lower.get(key)?, higher) {
        (Value::Object(lower), Value::Object(higher)) => Some((key.clone(), touched(lower, higher).into())),
        (lower, _) => Some((key.clone(), lower.clone())),
    };
    higher.iter().filter_map(part).collect()
}

/// A sum over every key with its way from the top, so that a part's share can be taken out and another put in.
fn digest(place: ShortHash, map: &Map<String, Value>) -> u64 {
    let share = |(key, value): (&String, &Value)| match value {
        Value::Object(inner) => {
            let place = ShortHash::of(&(place, key));
            place.number().wrapping_add(digest(place, inner))
        }
        _ => ShortHash::of(&(place, key, value)).number(),
    };
    map.iter().map(share).fold(0, u64::wrapping_add)
}

#[cfg(test)]
mod tests {
    use proptest::{collection, prelude::*};
    use serde_json::json;

    use super::*;
    use crate::{hiera::check, model::limits::NODE_DATA_BYTES, testing::seeded};

    fn map(depth: u32) -> BoxedStrategy<Map<String, Value>> {
        let leaves = vec![json!(null), json!(1), json!(2), json!([]), json!([1]), json!([2, 1]), json!(1e20)];
        let leaf = proptest::sample::select(leaves);
        let value =
            if depth == 0 { leaf.boxed() } else { prop_oneof![leaf, map(depth - 1).prop_map(Value::from)].boxed() };
        collection::btree_map("a|b|classes", value, 0..3).prop_map(Map::from_iter).boxed()
    }

    proptest! {
        #![proptest_config(seeded(3000))]

        #[test]
        fn it_agrees_with_merging_the_whole(lower in map(2), higher in map(2), replace in collection::vec(r"[ab](\.[ab])?", 0..2)) {
            let (mut data, salt) = (Map::new(), Salt([0; 32]));
            overlay(&mut data, &lower.into());
            let entry = Layer { data: higher, replace: replace.iter().map(|key| key.parse().unwrap()).collect() };
            let mut whole = data.clone();
            overlay(&mut whole, &entry);
            let expected = check(&whole).map(|()| (whole != data).then(|| Base::new(&whole, &salt).digest));
            prop_assert!(check(&data).is_err() || Base::new(&data, &salt).digest_with(&entry) == expected);
            prop_assert_eq!(whole == data, Base::new(&whole, &salt).digest == Base::new(&data, &salt).digest);
        }
    }

    #[test]
    fn the_size_is_that_of_the_whole() {
        let half = |key: &str| Map::from_iter([(key.to_owned(), "x".repeat(NODE_DATA_BYTES / 2).into())]);
        let data = half("a");
        let with = |key| Base::new(&data, &Salt([0; 32])).digest_with(&half(key).into());
        assert!(with("a").is_ok() && with("b").is_err());
    }
}
