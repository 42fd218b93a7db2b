//! Gives the workers, and the nodes, of all files one numbering.

use std::collections::BTreeMap;

use serde::Serialize;
use trace_format::definition;

use crate::model::limits::IMPLAUSIBLE_ID;
use crate::model::{Owner, RawId};

/// Says which worker or node this is, in the report and in its own runtime.
#[derive(Debug, Serialize)]
pub struct Identity {
    pub id: u32,
    #[serde(flatten)]
    pub owner: Owner,
    pub local_id: u32,
    pub name: String,
}

#[derive(Debug, Serialize)]
pub struct Worker {
    #[serde(flatten)]
    pub identity: Identity,
    pub kind: Option<String>,
    pub device: Option<u32>,
    pub node: Option<u32>,
    pub cpu: Option<u32>,
    pub tasks: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct Node {
    #[serde(flatten)]
    pub identity: Identity,
    pub kind: Option<String>,
    pub device: Option<u32>,
}

/// The order of ids in every table.
pub fn unknown_last(id: Option<u32>) -> impl Ord {
    (id.is_none(), id)
}

/// Stands for a member until all are known, and can be given their ids.
pub type Key = u32;

/// The id of each key.
pub struct Ids(Vec<u32>);

impl Ids {
    pub fn of(&self, key: Option<Key>) -> Option<u32> {
        key.map(|key| self.0[key as usize])
    }
}

#[derive(Debug, Default)]
pub struct Members {
    pub workers: Numbering<definition::Worker>,
    pub nodes: Numbering<definition::Node>,
}

impl Members {
    /// `tasks` says how many a worker ran, if that is known.
    pub fn list_workers(&self, tasks: impl Fn(&Identity) -> Option<u64>) -> Vec<Worker> {
        let node_ids = self.nodes.ids();
        let row = |(identity, defined): (Identity, Option<&definition::Worker>)| Worker {
            kind: defined.and_then(|worker| worker.kind.clone()),
            device: defined.and_then(|worker| worker.device),
            node: node_ids
                .of(defined.and_then(|worker| self.nodes.find(&identity.owner, worker.node))),
            cpu: defined.and_then(|worker| worker.cpu),
            tasks: tasks(&identity),
            identity,
        };
        self.workers
            .list("worker", |worker| &worker.name)
            .map(row)
            .collect()
    }

    pub fn list_nodes(&self) -> Vec<Node> {
        let row = |(identity, defined): (Identity, Option<&definition::Node>)| Node {
            identity,
            kind: defined.and_then(|node| node.kind.clone()),
            device: defined.and_then(|node| node.device),
        };
        self.nodes
            .list("node", |node| &node.name)
            .map(row)
            .collect()
    }
}

/// Every member that was defined or mentioned, with its definition `D` if it has one.
#[derive(Debug, Default)]
pub struct Numbering<D> {
    keys: BTreeMap<(Owner, u32), Key>,
    definitions: Vec<Option<D>>,
}

impl<D> Numbering<D> {
    pub fn define(&mut self, owner: &Owner, id: u32, definition: D) {
        let key = self.key((owner.clone(), id));
        self.definitions[key as usize] = Some(definition);
    }

    fn key(&mut self, member: (Owner, u32)) -> Key {
        *self.keys.entry(member).or_insert_with(|| {
            self.definitions.push(None);
            self.definitions.len() as Key - 1
        })
    }

    /// The member that an event means, or `None` for an unknown one.
    pub fn resolve(&mut self, owner: &Owner, id: RawId) -> Option<Key> {
        let member = (owner.clone(), id?);
        (member.1 < IMPLAUSIBLE_ID || self.keys.contains_key(&member)).then(|| self.key(member))
    }

    fn find(&self, owner: &Owner, id: RawId) -> Option<Key> {
        self.keys.get(&(owner.clone(), id?)).copied()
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

    /// Each member in the order of its id. One without a definition is called `noun` and a number.
    fn list(
        &self,
        noun: &str,
        name: fn(&D) -> &str,
    ) -> impl Iterator<Item = (Identity, Option<&D>)> {
        let ids = self.ids();
        self.keys.iter().map(move |((owner, local_id), &key)| {
            let definition = self.definition(Some(key));
            let identity = Identity {
                id: ids.0[key as usize],
                owner: owner.clone(),
                local_id: *local_id,
                name: definition.map_or_else(
                    || format!("{noun} {local_id}"),
                    |defined| name(defined).into(),
                ),
            };
            (identity, definition)
        })
    }
}
