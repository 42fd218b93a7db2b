"""A Charm++ program whose PEs send each other known messages, and count what they receive.

It prints "ready" and the PEs' pids, and goes on once the file "go" exists.
"""

import ctypes
import json
import os
import time

import charm4py
from charm4py import Chare, Future, Group, charm, coro


def planned(source, destination):
    return 10 * (source + 1) + destination


class Peer(Chare):
    def __init__(self):
        self.received = [0] * charm.numPes()

    def pid(self):
        return os.getpid()

    def send(self, done):
        me = charm.myPe()
        for pe in range(charm.numPes()):
            for _ in range(planned(me, pe)):
                self.thisProxy[pe].receive(me, bytes(10000 * (me + 1)), done)

    def receive(self, source, payload, done):
        self.received[source] += 1
        if sum(self.received) == sum(planned(pe, charm.myPe()) for pe in range(charm.numPes())):
            done.send([charm.myPe(), self.received])

    def square(self, number):
        return number * number

    @coro
    def ask_around(self):
        """A threaded method, which is suspended at each answer that it waits for."""
        return sum(self.thisProxy[pe].square(pe + 2, ret=True).get() for pe in range(charm.numPes()))


def mark_user_events():
    """charm4py wraps none of these, so they are called as a C++ program calls them."""
    runtime = ctypes.CDLL(os.path.join(os.path.dirname(charm4py.__file__), ".libs/libcharm.so"))
    runtime.traceRegisterUserEvent(b"checkpoint", 7)
    runtime.traceRegisterUserEvent(b"solve", 8)
    for _ in range(5):
        runtime.traceUserEvent(7)
        runtime.traceBeginUserBracketEvent(8)
        runtime.traceEndUserBracketEvent(8)


def main(_args):
    peers = Group(Peer)
    print("ready", *peers.pid(ret=True).get(), flush=True)
    while not os.path.exists("go"):
        time.sleep(0.01)

    done = Future(charm.numPes())
    for pe in range(charm.numPes()):
        peers[pe].send(done)
    rows = [
        {"src": source, "dst": destination, "count": count}
        for destination, counts in done.get()
        for source, count in enumerate(counts)
    ]
    answer = peers[1].ask_around(ret=True).get()
    mark_user_events()
    print(json.dumps({"messages": rows, "answer": answer}), flush=True)
    charm.exit()


charm.start(main)
