//! The definitions that hold, each in the process image that it belongs to.

use std::collections::BTreeMap;

use crate::Definition;
use crate::definition::{Image, Key};

/// Takes definitions in the order of a file, and keeps the last of each thing.
#[derive(Clone, Debug, Default)]
pub struct Definitions {
    held: BTreeMap<(Key, u32), (Image, Definition)>,
    /// The latest marker of each pid that has had one.
    markers: BTreeMap<u32, Image>,
}

impl Definitions {
    /// Returns the definition with its image, unless it is a marker or says nothing new.
    pub fn define(&mut self, definition: Definition) -> Option<(Image, &Definition)> {
        if let Definition::Image(image) = definition {
            self.markers.insert(image.pid, image);
            return None;
        }
        let (key, image) = self.locate(&definition);
        let is_known = (self.held.get(&key)).is_some_and(|(_, held)| *held == definition);
        let (_, held) = (self.held.entry(key).insert_entry((image, definition))).into_mut();
        (!is_known).then_some((image, held))
    }

    /// Whether defining this would only replace what is held.
    pub fn has_key_of(&self, definition: &Definition) -> bool {
        match definition {
            Definition::Image(image) => self.markers.contains_key(&image.pid),
            _ => self.held.contains_key(&self.locate(definition).0),
        }
    }

    fn locate(&self, definition: &Definition) -> ((Key, u32), Image) {
        let pid = definition.pid().unwrap_or(0);
        let first = Image {
            pid,
            ..Image::default()
        };
        let image = self.markers.get(&pid).copied().unwrap_or(first);
        let lifetime = match definition.outlives_exec() {
            true => image.process,
            false => image.number,
        };
        ((definition.key(), lifetime), image)
    }

    /// What holds in the place of `like`, which must end with its image, in image `number`.
    pub fn get(&self, like: &Definition, number: u32) -> Option<&Definition> {
        let (_, definition) = self.held.get(&(like.key(), number))?;
        Some(definition)
    }

    /// In the order of their keys, and then of their images.
    pub fn iter(&self) -> impl Iterator<Item = (Image, &Definition)> {
        (self.held.values()).map(|(image, definition)| (*image, definition))
    }

    /// What must precede a definition of `image`, wherever that is written.
    pub fn marker(&self, image: Image) -> Option<Definition> {
        (self.markers.contains_key(&image.pid)).then_some(Definition::Image(image))
    }

    pub fn retain(&mut self, mut keep: impl FnMut(Image, &Definition) -> bool) {
        (self.held).retain(|_, (image, definition)| keep(*image, definition));
    }

    pub fn count(&self) -> usize {
        self.held.len() + self.markers.len()
    }
}
