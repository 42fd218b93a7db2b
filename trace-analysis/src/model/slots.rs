//! A map that finds most keys by an index, with no hashing and no search.
//!
//! The ids that are in use at one time lie close together, so their low bits give each a slot of
//! its own. A key whose slot is taken goes to a hash map, so no choice of keys makes this slow.
//!
//! The hash map is given a clone of the key. Lending it the original would keep that in memory
//! rather than in registers, even when the slot is right.

use std::hash::{Hash, Hasher};

use foldhash::HashMap;

/// Both are powers of two. The second bounds what scattered keys can waste in empty slots.
const FIRST_SLOTS: usize = 64;
const MOST_SLOTS: usize = 1 << 19;

/// Fewer slots than this take so little memory that they may be mostly empty.
const FEW_SLOTS: usize = 1 << 12;

#[derive(Clone, Debug)]
pub struct Slots<K, V> {
    slots: Vec<Option<(K, V)>>,
    /// How many slots are taken.
    taken: usize,
    crowded_out: HashMap<K, V>,
}

impl<K, V> Default for Slots<K, V> {
    fn default() -> Self {
        Self::with_slots(FIRST_SLOTS)
    }
}

impl<K, V> Slots<K, V> {
    fn with_slots(count: usize) -> Self {
        Self {
            slots: std::iter::repeat_with(|| None).take(count).collect(),
            taken: 0,
            crowded_out: HashMap::default(),
        }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.taken + self.crowded_out.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        let seated = self.slots.iter().flatten().map(|(key, value)| (key, value));
        seated.chain(&self.crowded_out)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        let seated = self.slots.iter_mut().flatten().map(|(_, value)| value);
        seated.chain(self.crowded_out.values_mut())
    }

    pub fn into_entries(self) -> impl Iterator<Item = (K, V)> {
        self.slots.into_iter().flatten().chain(self.crowded_out)
    }
}

impl<K: Hash + Eq + Clone, V> Slots<K, V> {
    #[inline(always)]
    fn index(&self, key: &K) -> usize {
        let mut digits = Digits(0);
        key.hash(&mut digits);
        digits.finish() as usize & (self.slots.len() - 1)
    }

    #[inline(always)]
    pub fn get(&self, key: &K) -> Option<&V> {
        match &self.slots[self.index(key)] {
            Some((seated, value)) if seated == key => Some(value),
            _ if self.crowded_out.is_empty() => None,
            _ => self.crowded_out.get(&key.clone()),
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let index = self.index(key);
        match &mut self.slots[index] {
            Some((seated, value)) if seated == key => Some(value),
            _ if self.crowded_out.is_empty() => None,
            _ => self.crowded_out.get_mut(&key.clone()),
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, key: &K) -> Option<V> {
        let index = self.index(key);
        match &mut self.slots[index] {
            slot if slot.as_ref().is_some_and(|(seated, _)| seated == key) => {
                self.taken -= 1;
                slot.take().map(|(_, value)| value)
            }
            _ if self.crowded_out.is_empty() => None,
            _ => self.crowded_out.remove(&key.clone()),
        }
    }

    #[inline(always)]
    pub fn entry(&mut self, key: K) -> Entry<'_, K, V> {
        Entry { map: self, key }
    }

    /// The slot that the key has or may take, unless that needs a look at the crowd.
    #[inline(always)]
    fn seat(&self, key: &K) -> Option<usize> {
        let index = self.index(key);
        match &self.slots[index] {
            Some((seated, _)) => seated == key,
            None => self.crowded_out.is_empty(),
        }
        .then_some(index)
    }

    /// `None` if the key is crowded out. Makes more slots if they are too few, rather than the key
    /// unlucky.
    fn seat_in_crowd(&mut self, key: &K) -> Option<usize> {
        let (index, slots) = (self.index(key), self.slots.len());
        let has_slot = match &self.slots[index] {
            Some((seated, _)) => seated == key,
            None => !self.crowded_out.contains_key(key),
        };
        let crowd = slots / if slots < FEW_SLOTS { 16 } else { 2 };
        if has_slot || slots == MOST_SLOTS || self.count() < crowd {
            return has_slot.then_some(index);
        }
        for (key, value) in std::mem::replace(self, Self::with_slots(slots * 2)).into_entries() {
            self.entry(key).set(value);
        }
        self.seat_in_crowd(key)
    }

    #[inline(always)]
    fn value_at(&mut self, index: usize, key: K, make: impl FnOnce() -> V) -> &mut V {
        match &mut self.slots[index] {
            Some((_, value)) => value,
            empty => {
                self.taken += 1;
                &mut empty.insert((key, make())).1
            }
        }
    }

    #[cold]
    fn value_in_crowd(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        match self.seat_in_crowd(&key) {
            Some(index) => self.value_at(index, key, make),
            None => self.crowded_out.entry(key).or_insert_with(make),
        }
    }

    #[inline(always)]
    fn set_at(&mut self, index: usize, entry: (K, V)) {
        let slot = &mut self.slots[index];
        self.taken += usize::from(slot.is_none());
        *slot = Some(entry);
    }

    #[cold]
    fn set_in_crowd(&mut self, entry: (K, V)) {
        match self.seat_in_crowd(&entry.0) {
            Some(index) => self.set_at(index, entry),
            None => _ = self.crowded_out.insert(entry.0, entry.1),
        }
    }
}

/// A key and its map, in which it may have no value yet.
pub struct Entry<'a, K, V> {
    map: &'a mut Slots<K, V>,
    key: K,
}

impl<'a, K: Hash + Eq + Clone, V> Entry<'a, K, V> {
    #[inline(always)]
    pub fn or_insert_with(self, make: impl FnOnce() -> V) -> &'a mut V {
        let Self { map, key } = self;
        match map.seat(&key) {
            Some(index) => map.value_at(index, key, make),
            None => map.value_in_crowd(key.clone(), make),
        }
    }

    #[inline(always)]
    pub fn or_default(self) -> &'a mut V
    where
        V: Default,
    {
        self.or_insert_with(V::default)
    }

    #[inline(always)]
    pub fn set(self, value: V) {
        let Self { map, key } = self;
        match map.seat(&key) {
            Some(index) => map.set_at(index, (key, value)),
            None => map.set_in_crowd((key, value)),
        }
    }
}

/// An item of a list whose indices are dense. The list grows to hold it.
#[inline(always)]
pub fn grown_to<T: Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    #[cold]
    fn grow<T: Default>(list: &mut Vec<T>, index: usize) -> &mut T {
        list.resize_with(index + 1, T::default);
        &mut list[index]
    }
    match index < list.len() {
        true => &mut list[index],
        false => grow(list, index),
    }
}

/// Reads the fields of a key as the digits of one number, so that neighbours stay neighbours.
struct Digits(u64);

impl Hasher for Digits {
    #[inline]
    fn write_u64(&mut self, digit: u64) {
        self.0 = self.0.wrapping_mul(37).wrapping_add(digit);
    }

    #[inline]
    fn write_u32(&mut self, digit: u32) {
        self.write_u64(digit.into());
    }

    #[inline]
    fn write_usize(&mut self, digit: usize) {
        self.write_u64(digit as u64);
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn agrees_with_a_plain_map_while_keys_collide_and_slots_grow() {
        let (mut slots, mut plain) = (Slots::<u64, u64>::default(), BTreeMap::new());
        for step in 0..200_000_u64 {
            let roll = step.wrapping_mul(0x9e37_79b9_7f4a_7c15).swap_bytes();
            let key = roll % (1 + step / 50) + roll % 3 * MOST_SLOTS as u64;
            match roll % 7 {
                0..3 => assert_eq!(slots.remove(&key), plain.remove(&key)),
                3 => {
                    slots.entry(key).set(step);
                    plain.insert(key, step);
                }
                _ => {
                    *slots.entry(key).or_default() += 1;
                    *plain.entry(key).or_default() += 1;
                }
            }
            assert_eq!(slots.get(&key), plain.get(&key));
            assert_eq!(slots.get_mut(&(key + 1)), plain.get_mut(&(key + 1)));
        }
        assert_eq!(slots.count(), plain.len());
        assert_eq!(BTreeMap::from_iter(slots.into_entries()), plain);
    }
}
