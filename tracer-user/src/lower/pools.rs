//! Tells workers apart where a runtime numbers them afresh in each of its pools.
//!
//! While there is one pool, a worker is a number in it. Once there are several, threads move among
//! them, and a worker for each number of each pool would seem idle whenever its thread was in
//! another. So from then on a thread stays the worker that it is, and a new thread is a new one.

use foldhash::HashMap;

use super::recent::Recent;

#[derive(Default)]
pub struct Pools {
    first: Option<u64>,
    are_several: bool,
    /// The worker that each thread is. No two are the same one.
    workers: HashMap<u32, u32>,
    /// No worker has had this id, or a higher one.
    unused: u32,
    /// The thread in whose own queue each task was last put, by the task's handle.
    owners: Recent<u32, { 1 << 22 }>,
}

impl Pools {
    /// The worker that a thread is, which has this `number` in `pool`.
    pub fn worker(&mut self, tid: u32, pool: u64, number: u32) -> u32 {
        self.are_several |= *self.first.get_or_insert(pool) != pool;
        if self.are_several {
            return self.of_thread(tid);
        }
        if self.workers.get(&tid) != Some(&number) {
            self.workers.retain(|_, worker| *worker != number);
            self.assign(tid, number);
        }
        number
    }

    pub fn queue(&mut self, tid: u32, handle: u64) {
        self.owners.insert(handle, tid);
    }

    /// The worker that a task was stolen from, which had this `number` in the thief's pool.
    pub fn victim(&mut self, handle: Option<u64>, number: u32) -> Option<u32> {
        if self.first.is_none() {
            return Some(number);
        }
        let owner = handle.and_then(|handle| self.owners.remove(handle));
        if self.are_several {
            return owner.map(|tid| self.of_thread(tid));
        }
        // A thread that has only made tasks so far must not become a second worker later.
        let is_taken = self.workers.values().any(|worker| *worker == number);
        if let Some(tid) = owner.filter(|tid| !is_taken && !self.workers.contains_key(tid)) {
            self.assign(tid, number);
        }
        self.unused = self.unused.max(number + 1);
        Some(number)
    }

    pub fn end_thread(&mut self, tid: u32) {
        self.workers.remove(&tid);
    }

    fn of_thread(&mut self, tid: u32) -> u32 {
        let known = self.workers.get(&tid).copied();
        known.unwrap_or_else(|| self.assign(tid, self.unused))
    }

    fn assign(&mut self, tid: u32, worker: u32) -> u32 {
        self.workers.insert(tid, worker);
        self.unused = self.unused.max(worker.saturating_add(1));
        worker
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn in_one_pool_a_worker_is_a_number_whichever_thread_has_it() {
        let mut pools = Pools::default();
        let workers = [(7, 2), (8, 1), (7, 1)].map(|(tid, number)| pools.worker(tid, 0xa, number));
        assert_eq!(workers, [2, 1, 1]);
        // Thread 8 has lost its number to thread 7, which keeps it in the next pool.
        assert_eq!([7, 8].map(|tid| pools.worker(tid, 0xb, 0)), [1, 3]);
    }

    #[test]
    fn among_several_pools_the_victim_is_the_thread_that_queued_the_task() {
        let mut pools = Pools::default();
        pools.queue(7, 100);
        pools.queue(9, 200);
        assert_eq!(pools.worker(8, 0xa, 1), 1);
        assert_eq!(pools.victim(Some(100), 0), Some(0));
        assert_eq!(pools.worker(10, 0xb, 1), 2);
        assert_eq!(pools.victim(Some(200), 0), Some(3));
        assert_eq!(pools.victim(Some(300), 0), None);
        assert_eq!([pools.worker(7, 0xa, 0), pools.worker(9, 0xb, 0)], [0, 3]);
    }
}
