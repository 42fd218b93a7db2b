//! Gives the workers, or the nodes, of all files one numbering.

use std::collections::BTreeMap;

use super::report::Identity;
use crate::model::Owner;
use crate::model::limits::IMPLAUSIBLE_ID;

/// A worker's or a node's id as an event gave it.
pub type RawId = Option<u32>;

/// Stands for a member until all are known, and can be given their ids.
pub type Key = u32;

/// Every member that was defined or mentioned, with its definition `D` if it has one.
#[derive(Debug, Default)]
pub struct Roster<D> {
    keys: BTreeMap<(Owner, u32), Key>,
    definitions: Vec<Option<D>>,
}

/// The id of each key.
pub struct Ids(Vec<u32>);

impl Ids {
    pub fn of(&self, key: Option<Key>) -> Option<u32> {
        key.map(|key| self.0[key as usize])
    }
}

impl<D> Roster<D> {
    pub fn define(&mut self, owner: Owner, id: u32, definition: D) {
        let key = self.enrol((owner, id));
        self.definitions[key as usize] = Some(definition);
    }

    fn enrol(&mut self, member: (Owner, u32)) -> Key {
        *self.keys.entry(member).or_insert_with(|| {
            self.definitions.push(None);
            self.definitions.len() as Key - 1
        })
    }

    /// The member that an event means, or `None` for an unknown one.
    pub fn resolve(&mut self, owner: &Owner, id: RawId) -> Option<Key> {
        let member = (owner.clone(), id?);
        (member.1 < IMPLAUSIBLE_ID || self.keys.contains_key(&member)).then(|| self.enrol(member))
    }

    pub fn definition(&self, key: Option<Key>) -> Option<&D> {
        self.definitions[key? as usize].as_ref()
    }

    /// A lone owner keeps its own ids. Several are numbered from 0, in order.
    pub fn ids(&self) -> Ids {
        let owners = || self.keys.keys().map(|(owner, _)| owner);
        let is_lone = owners().next() == owners().next_back();
        let mut ids = vec![0; self.keys.len()];
        for ((&(_, own), &key), position) in self.keys.iter().zip(0..) {
            ids[key as usize] = if is_lone { own } else { position };
        }
        Ids(ids)
    }

    pub fn find(&self, owner: &Owner, id: RawId) -> Option<Key> {
        self.keys.get(&(owner.clone(), id?)).copied()
    }

    /// Each member in the order of its id. One without a definition is called `noun` and a number.
    pub fn list(&self, noun: &str, name: impl Fn(&D) -> &str) -> Vec<(Identity, Option<&D>)> {
        let ids = self.ids();
        (self.keys.iter())
            .map(|((owner, local_id), &key)| {
                let definition = self.definition(Some(key));
                let identity = Identity {
                    id: ids.0[key as usize],
                    owner: owner.clone(),
                    local_id: *local_id,
                    name: match definition {
                        Some(definition) => name(definition).into(),
                        None => format!("{noun} {local_id}"),
                    },
                };
                (identity, definition)
            })
            .collect()
    }
}
