"""One PE of Charm++ computes in an entry method, while the other has nothing to do."""

import json
import os
import time

from charm4py import Chare, Group, charm


def episode(name, tid, from_ns):
    until_ns = time.monotonic_ns()
    return dict(name=name, function=None, line=0, tid=tid, from_ns=from_ns, until_ns=until_ns)


def used_ns(pid):
    with open(f"/proc/{pid}/schedstat") as file:
        return int(file.read().split()[0])


class Peer(Chare):
    def pid(self):
        return os.getpid()

    def work(self, idler):
        from_ns = time.monotonic_ns()
        enough = {pid: used_ns(pid) + 30_000_000 for pid in (os.getpid(), idler)}
        while any(used_ns(pid) < ns for pid, ns in enough.items()):
            sum(range(100_000))
        return [episode("method", os.getpid(), from_ns), episode("idle", idler, from_ns)]


def main(_args):
    peers = Group(Peer)
    idler = peers[1].pid(ret=True).get()
    print(json.dumps(peers[0].work(idler, ret=True).get()), flush=True)
    charm.exit()


charm.start(main)
