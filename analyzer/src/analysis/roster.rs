//! Gives the workers, or the nodes, of all files one numbering.

use std::collections::BTreeMap;

use super::report::Identity;
use super::tally::RawId;
use crate::model::Owner;
use crate::model::limits::IMPLAUSIBLE_ID;

/// A worker or a node, by its owner and the owner's own id.
pub type Member = (Owner, u32);

/// Every member that was defined or mentioned, with its definition `D` if it has one.
#[derive(Debug)]
pub struct Roster<D>(BTreeMap<Member, Option<D>>);

impl<D> Default for Roster<D> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<D> Roster<D> {
    pub fn define(&mut self, member: Member, definition: D) {
        self.0.insert(member, Some(definition));
    }

    /// The member that an event means, or `None` for an unknown one.
    pub fn resolve(&mut self, owner: &Owner, id: RawId) -> Option<Member> {
        let member = (owner.clone(), id?);
        if !self.0.contains_key(&member) {
            if member.1 >= IMPLAUSIBLE_ID {
                return None;
            }
            self.0.insert(member.clone(), None);
        }
        Some(member)
    }

    /// A lone owner keeps its own ids. Several are numbered from 0, in order.
    pub fn ids(&self) -> BTreeMap<&Member, u32> {
        let owners = || self.0.keys().map(|(owner, _)| owner);
        let is_lone = owners().next() == owners().next_back();
        let numbered = self.0.keys().zip(0..);
        numbered
            .map(|(member, position)| (member, if is_lone { member.1 } else { position }))
            .collect()
    }

    /// Each member in the order of its id. One without a definition is called `noun` and a number.
    pub fn list(&self, noun: &str, name: impl Fn(&D) -> &str) -> Vec<(Identity, Option<&D>)> {
        let members = self.ids().into_iter().zip(self.0.values());
        members
            .map(|(((owner, local_id), id), definition)| {
                let identity = Identity {
                    id,
                    owner: owner.clone(),
                    local_id: *local_id,
                    name: match definition {
                        Some(definition) => name(definition).into(),
                        None => format!("{noun} {local_id}"),
                    },
                };
                (identity, definition.as_ref())
            })
            .collect()
    }
}
