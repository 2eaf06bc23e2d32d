//! The objects of one kind, each in the newest version that was seen.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::observed::Version;

pub(super) struct Table<T> {
    objects: BTreeMap<String, Stored<T>>,
    /// What we deleted, until the watch says so too.
    deleted: BTreeMap<String, Stored<()>>,
    /// The objects that mattered when it was last set, and all that changed since. Without one, all may matter.
    pub shortlist: Option<BTreeSet<String>>,
}

pub(super) struct Stored<T> {
    pub uid: String,
    pub version: Version,
    pub body: T,
}

/// What all tables can do, whatever they hold.
pub(super) trait AnyTable {
    fn clear(&mut self);
    fn forget(&mut self, name: &str);
    fn remove(&mut self, name: &str, version: Version) -> bool;
}

impl<T: PartialEq> Table<T> {
    pub fn get(&self, name: &str) -> Option<&Stored<T>> {
        self.objects.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Stored<T>)> {
        self.objects.iter().map(|(name, stored)| (name.as_str(), stored))
    }

    /// The objects on the shortlist, in the order of their names.
    pub fn shortlisted(&self) -> Vec<(&str, &Stored<T>)> {
        match &self.shortlist {
            Some(names) => names.iter().filter_map(|name| Some((name.as_str(), self.get(name)?))).collect(),
            None => self.iter().collect(),
        }
    }

    /// Notes a write that does not return the object.
    pub fn amend(&mut self, name: &str, change: impl FnOnce(&mut T)) {
        if let Some(stored) = self.objects.get_mut(name) {
            change(&mut stored.body);
        }
    }

    /// Keeps an object unless a newer one is known, and says whether it is news.
    pub fn put(&mut self, name: String, new: Stored<T>) -> bool {
        let is_deleted = self.deleted.get(&name).is_some_and(|gone| gone.uid == new.uid || gone.version >= new.version);
        let old = self.objects.get(&name);
        if is_deleted || old.is_some_and(|old| old.version > new.version) {
            return false;
        }
        let is_news = old.is_none_or(|old| old.uid != new.uid || old.body != new.body);
        if is_news {
            self.note_change(&name);
        }
        self.objects.insert(name, new);
        is_news
    }
}

impl<T> Table<T> {
    fn note_change(&mut self, name: &str) {
        self.shortlist.iter_mut().for_each(|names| _ = names.insert(name.to_owned()));
    }
}

impl<T> AnyTable for Table<T> {
    fn clear(&mut self) {
        *self = Self::default();
    }

    fn forget(&mut self, name: &str) {
        self.note_change(name);
        if let Some((name, Stored { uid, version, .. })) = self.objects.remove_entry(name) {
            self.deleted.insert(name, Stored { uid, version, body: () });
        }
    }

    fn remove(&mut self, name: &str, version: Version) -> bool {
        self.note_change(name);
        if self.deleted.get(name).is_some_and(|gone| gone.version <= version) {
            self.deleted.remove(name);
        }
        self.objects.get(name).is_some_and(|old| old.version <= version) && self.objects.remove(name).is_some()
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), deleted: BTreeMap::new(), shortlist: None }
    }
}
