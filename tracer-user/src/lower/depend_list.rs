//! Decodes the lists in which compilers pass a task's `depend` clauses to an OpenMP runtime.
//!
//! A probe reads a fixed number of words there. A list that they do not hold in full is refused,
//! with the reason, since a part of it would give a graph with too few edges.

/// Accesses in a row with the same group do not wait for one another, except in this one.
pub const EXCLUSIVE: u64 = 0;
const READ: u64 = 1;

/// The flags of an item in LLVM's list.
const IN: u64 = 1;
const OUT: u64 = 2;
const INOUT: u64 = IN | OUT;
const MUTEXINOUTSET: u64 = 4;
const INOUTSET: u64 = 8;

const UNREADABLE: &str = "the `depend` clauses of a task could not be read";
const ALL_MEMORY: &str = "a task depends on `omp_all_memory`";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Item {
    pub address: u64,
    pub group: u64,
}

/// Each address once, or why the list is unknown.
pub type List = Result<Vec<Item>, String>;

/// GCC's array is `[total, writes]` or `[0, total, writes, mutexinoutsets, reads]`, and then the
/// addresses in that order. libgomp runs the tasks of a `mutexinoutset` in turn, as it does writers.
pub fn of_gcc(words: &[Option<u64>]) -> List {
    let word = |at: usize| words.get(at).copied().flatten().ok_or(UNREADABLE);
    let (first, total, writes, direct) = match word(0)? {
        0 if word(1)? == 0 => return Ok(Vec::new()),
        0 => {
            let writes = word(2)?.saturating_add(word(3)?);
            (5, word(1)?, writes, writes.saturating_add(word(4)?))
        }
        total => (2, total, word(1)?, total),
    };
    if direct < total {
        return Err(
            "a task has a `depobj` or an `inoutset`, which libgomp is given by pointer".into(),
        );
    }
    let item = |n: usize| match (word(first + n)?, (n as u64) < writes) {
        (0, true) => Err(ALL_MEMORY),
        (address, true) => Ok((address, EXCLUSIVE)),
        (address, false) => Ok((address, READ)),
    };
    merged((0..within(total, words.len().saturating_sub(first))?).map(item))
}

/// LLVM's list is given as the address and the flags of each item.
pub fn of_llvm(count: Option<u64>, words: &[Option<u64>]) -> List {
    let count = within(count.ok_or(UNREADABLE)?, words.len() / 2)?;
    let item = |pair: &[Option<u64>]| match pair[0].zip(pair[1]).ok_or(UNREADABLE)? {
        (address, IN) => Ok((address, READ)),
        (address, OUT | INOUT) => Ok((address, EXCLUSIVE)),
        (address, set @ (MUTEXINOUTSET | INOUTSET)) => Ok((address, set)),
        _ => Err(ALL_MEMORY),
    };
    let mut items = merged(words.chunks_exact(2).take(count).map(item))?;
    // The runtime passes over these.
    items.retain(|item| item.address != 0);
    Ok(items)
}

fn within(count: u64, room: usize) -> Result<usize, String> {
    let fitting = usize::try_from(count).ok().filter(|count| *count <= room);
    fitting.ok_or_else(|| {
        format!("a task has over {room} `depend` items, which is all that a probe reads")
    })
}

/// A task that names an address in two ways has it to itself.
fn merged(listed: impl Iterator<Item = Result<(u64, u64), &'static str>>) -> List {
    let mut items = Vec::<Item>::new();
    for entry in listed {
        let (address, group) = entry?;
        match items.iter_mut().find(|item| item.address == address) {
            Some(known) if known.group != group => known.group = EXCLUSIVE,
            Some(_) => {}
            None => items.push(Item { address, group }),
        }
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn groups(list: List) -> Vec<(u64, u64)> {
        Vec::from_iter(list.unwrap().iter().map(|item| (item.address, item.group)))
    }

    #[test]
    fn an_address_that_is_read_and_written_is_exclusive() {
        let expected = [(80, EXCLUSIVE), (88, READ)];
        assert_eq!(groups(of_gcc(&[3, 1, 80, 88, 80].map(Some))), expected);
        let words = [80, IN, 88, IN, 80, OUT].map(Some);
        assert_eq!(groups(of_llvm(Some(3), &words)), expected);
    }

    #[test]
    fn only_the_words_of_the_list_need_be_readable() {
        assert_eq!(
            groups(of_gcc(&[Some(1), Some(0), Some(80), None])),
            [(80, READ)]
        );
        assert_eq!(
            of_gcc(&[Some(2), Some(0), Some(80), None]),
            Err(UNREADABLE.into())
        );
    }

    #[test]
    fn a_list_that_is_known_in_part_is_refused() {
        for (list, cause) in [
            (of_gcc(&[u64::MAX, 1, 80].map(Some)), "over 1 "),
            (of_gcc(&[0, 2, 1, 0, 0, 80, 88].map(Some)), "depobj"),
            (of_gcc(&[1, 1, 0].map(Some)), "omp_all_memory"),
            (of_llvm(Some(2), &[80, IN].map(Some)), "over 1 "),
            (of_llvm(Some(1), &[0, 0x80].map(Some)), "omp_all_memory"),
        ] {
            assert!(list.unwrap_err().contains(cause), "{cause}");
        }
    }
}
