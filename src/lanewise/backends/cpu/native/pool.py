"""The thread pool.

Each worker has a mailbox. A caller offers its job to the idle ones, works on it too, then takes
back any offer not yet accepted, so it never waits for a thread that has not started. Callers
share no lock: one that finds no worker idle does all of its own job.

A job's tasks are dealt into one share for each thread, so a repeated job finds its data in the
same core's cache. A thread that finishes its share helps with the others.
"""

from __future__ import annotations

import os
import time
from functools import cache

import numpy as np

from lanewise.backends.cpu.codegen.jit import JIT, permanent
from lanewise.backends.cpu.host import CACHE_LINE, usable_cores
from lanewise.backends.cpu.native.memory import address_of, aligned_words
from lanewise.lang.builder import Builder
from lanewise.lang.records import WORD, Field, Record, word
from lanewise.lang.statements import Function, Primitive
from lanewise.lang.types import BOOL, I32, I64, POINTER
from lanewise.lang.values import Literal, Operand, Value, convert, maximum, minimum, select
from lanewise.tensor.errors import ConfigurationError, shown

MOST_THREADS = 256
# Handing work to a spinning worker takes a few cache misses; waking a parked one, a system call.
NANOSECONDS_PER_THREAD = 700
_WORTH_WAKING_NANOSECONDS = 50_000
_SPIN_NANOSECONDS = 100_000
_SPINS_BETWEEN_CHECKS = 64
_MOST_SHARES = 32
_CLAIMS_PER_SHARE = 8
_KEPT_PRIVATE_BYTES = 4 * 2**20

# A mailbox holds one of these, the address of a job on offer, or that plus _ACCEPTED.
_ABSENT, _IDLE, _PARKED = 0, 2, 4
_ACCEPTED = 1
# Two lines, since processors fetch them in pairs.
_APART = 2 * CACHE_LINE // WORD


class Step(Record):
    """Calls of `kernel(slots, arguments, first_task, last_task, private)`."""

    kernel = Field(POINTER)
    arguments = Field(POINTER)
    tasks = Field()
    nanoseconds = Field()  # An estimate, for one thread.
    private_bytes = Field()  # Scratch that each thread needs to itself.
    flush_bits = Field()  # Set in the float mode while it runs.


class _Mailbox(Record):
    state = Field()
    lock = Field(POINTER)
    padding = Field(length=_APART - 2)


class _Pool(Record):
    threads = Field()
    worker = Field(POINTER)
    unshared_nanoseconds = Field()
    padding = Field(length=_APART - 3)
    mailboxes = Field(length=MOST_THREADS * _APART)


class _Share(Record):
    next = Field()
    stop = Field()
    padding = Field(length=_APART - 2)


class _Job(Record):
    kernel = Field(POINTER)
    arguments = Field(POINTER)
    slots = Field(POINTER)
    claim = Field()
    share_count = Field()
    float_mode = Field()
    mailboxes = Field(POINTER)
    private_bytes = Field()
    padding = Field(length=_APART - 8)
    shares = Field(length=_MOST_SHARES * _APART)


_words = permanent(aligned_words(_Pool.size // WORD))
_THREADS, _WORKER = _Pool.threads.offset // WORD, _Pool.worker.offset // WORD
# A child has none of its parent's threads, and starts its own when it needs them.
os.register_at_fork(after_in_child=lambda: _words[_Pool.mailboxes.offset // WORD :].fill(_ABSENT))


def get_threads() -> int:
    """How many threads one run may use, the caller's included."""
    if not _words[_THREADS]:
        setting = os.environ.get("LANEWISE_THREADS", "").strip()
        wanted = (
            int(setting) if setting.isdecimal() else setting or min(usable_cores(), MOST_THREADS)
        )
        _words[_THREADS] = require_thread_count(wanted, "LANEWISE_THREADS")
    return int(_words[_THREADS])


def set_threads(count: int) -> None:
    """Let each run from now on use up to `count` threads. Results do not depend on it."""
    _words[_THREADS] = require_thread_count(count, "set_threads: the count of threads")


def require_thread_count(count: object, name: str) -> int:
    if (
        isinstance(count, bool)
        or not isinstance(count, int | np.integer)
        or not 0 < count <= MOST_THREADS
    ):
        raise ConfigurationError(f"{name} is {shown(count)}; it must be from 1 to {MOST_THREADS}")
    return int(count)


@cache
def dispatcher() -> tuple[int, int]:
    """The addresses of `dispatch(pool, step, slots, private, most_threads)` and of the pool."""
    library = permanent(JIT.load(_dispatch(), _worker(), hot=False))
    get_threads()
    _words[_WORKER] = library["worker"]
    return library["dispatch"], address_of(_words)


def _dispatch() -> Function:
    k = Builder("dispatch", POINTER, POINTER, POINTER, POINTER, I64)
    pool, step = _Pool(k, k.parameters[0]), Step(k, k.parameters[1])
    slots, private, most_threads = k.parameters[2:]
    tasks, nanoseconds = step.tasks, step.nanoseconds
    useful = minimum(tasks, nanoseconds / NANOSECONDS_PER_THREAD)
    threads = minimum(minimum(pool.threads, most_threads), useful)
    with k.when(threads < 2):
        k.do(step.kernel, slots, step.arguments, 0, tasks, private)
        k.return_()

    job, shares = _Job(k, k.allocate(_Job.size)), minimum(threads, _MOST_SHARES)
    job.kernel, job.arguments, job.slots = step.kernel, step.arguments, slots
    job.claim = maximum(tasks / (threads * _CLAIMS_PER_SHARE), 1)
    job.share_count, job.mailboxes, job.private_bytes = shares, pool.mailboxes, step.private_bytes
    job.float_mode = k.call(I64, Primitive.GET_FLOAT_MODE)
    with k.loop(shares) as index:
        share = _Share(k, job.shares, index)
        share.next, share.stop = tasks * index / shares, tasks * (index + 1) / shares

    offer = convert(job.address, I64)
    visited = _recruit(k, pool, offer, threads - 1, nanoseconds)
    _work(k, job, Literal(I64, 0), private)
    with k.loop(visited) as index:
        _dismiss(k, _Mailbox(k, pool.mailboxes, index), offer)
    return k.finish()


def _recruit(k: Builder, pool: _Pool, offer: Value, wanted: Value, nanoseconds: Value) -> Value:
    """Offer a job to up to `wanted` workers. Gives the number of mailboxes looked at."""
    missing, visited = k.variable(wanted), k.variable(0)
    # Small jobs in quick succession add up to one that is worth a wake-up. The tally is only a
    # hint, so callers may race on it.
    unshared = pool.unshared_nanoseconds + nanoseconds
    with k.loop(pool.threads - 1) as index:
        mailbox = _Mailbox(k, pool.mailboxes, index)
        visited.set(index + 1)
        with k.when(_swap(k, mailbox, _IDLE, offer)):
            missing.set(missing.get() - 1)
        with k.otherwise():
            pool.unshared_nanoseconds = unshared
            with k.when(unshared >= _WORTH_WAKING_NANOSECONDS):
                pool.unshared_nanoseconds = 0
                with k.when(_swap(k, mailbox, _PARKED, offer)):
                    k.do("PyThread_release_lock", mailbox.lock)
                    missing.set(missing.get() - 1)
                with k.otherwise(), k.when(_swap(k, mailbox, _ABSENT, offer)):
                    # If this fails, the mailbox looks idle for good and its offers are taken back.
                    thread, null = k.allocate(WORD), Literal(POINTER, 0)
                    k.call(I32, "pthread_create", thread, null, pool.worker, mailbox.address)
                    missing.set(missing.get() - 1)
        k.leave_if(missing.get() == 0)
    return visited.get()


def _dismiss(k: Builder, mailbox: _Mailbox, offer: Value) -> None:
    """Return once this mailbox's worker can no longer touch the job."""
    with k.when(_state(k, mailbox) == offer):
        _swap(k, mailbox, offer, _IDLE)
    spins = k.variable(0)
    with k.forever():
        k.leave_if(_state(k, mailbox) != offer + _ACCEPTED)
        k.do(Primitive.PAUSE)
        spins.set(spins.get() + 1)
        with k.when(spins.get() > 16 * _SPINS_BETWEEN_CHECKS):
            k.call(I32, "sched_yield")  # The worker may be waiting for this very core.


def _work(k: Builder, job: _Job, first_share: Value, private: Value) -> None:
    shares, claim = job.share_count, job.claim
    with k.loop(first_share + shares, start=first_share) as index:
        share = _Share(k, job.shares, index % shares)
        with k.forever():
            k.leave_if(k.call(I64, Primitive.ATOMIC_LOAD, share.address) >= (stop := share.stop))
            first = k.call(I64, Primitive.ATOMIC_ADD, share.address, claim)
            k.leave_if(first >= stop)
            k.do(job.kernel, job.slots, job.arguments, first, minimum(first + claim, stop), private)


def _worker() -> Function:
    k = Builder("worker", POINTER, returns=POINTER)
    mailbox, clock = _Mailbox(k, *k.parameters), k.allocate(2 * WORD)

    def now() -> Value:
        k.call(I32, "clock_gettime", Literal(I32, time.CLOCK_MONOTONIC), clock)
        return word(k, clock, 0) * 10**9 + word(k, clock, 1)

    def wait_for_release() -> None:
        k.call(I32, "PyThread_acquire_lock", mailbox.lock, Literal(I32, 1))  # Needs no GIL.

    mailbox.lock = k.call(POINTER, "PyThread_allocate_lock")
    wait_for_release()  # A new lock is free; from here on it is held, except to wake us.
    deadline, private = k.variable(0), _PrivateMemory(k)
    with k.forever():
        with k.loop(_SPINS_BETWEEN_CHECKS):
            offer = _state(k, mailbox)
            with k.when(offer != _IDLE), k.when(_swap(k, mailbox, offer, offer + _ACCEPTED)):
                job = _Job(k, convert(offer, POINTER))
                k.do(Primitive.SET_FLOAT_MODE, job.float_mode)
                number = convert(mailbox.address, I64) - convert(job.mailboxes, I64)
                with k.when(private.holds(job.private_bytes)):  # If not, the others do it all.
                    _work(k, job, number / _Mailbox.size + 1, private.address.get())
                k.do(Primitive.ATOMIC_STORE, mailbox.address, _IDLE)
                deadline.set(0)
            k.do(Primitive.PAUSE)
        moment = now()
        with k.when(deadline.get() == 0):
            deadline.set(moment + _SPIN_NANOSECONDS)
        with k.when(moment > deadline.get()), k.when(_swap(k, mailbox, _IDLE, _PARKED)):
            with k.when(private.size.get() > _KEPT_PRIVATE_BYTES):
                private.release()
            wait_for_release()
            deadline.set(0)
    return k.finish()


class _PrivateMemory:
    """A worker's own scratch. Serving every job, it stays in that worker's cache."""

    def __init__(self, k: Builder) -> None:
        self._k, self.address, self.size = k, k.variable(Literal(POINTER, 0)), k.variable(0)

    def holds(self, size: Value) -> Value:
        """Grow to `size`, and give whether there was memory for that."""
        k = self._k
        with k.when(self.size.get() < size):
            self.release()
            self.address.set(block := k.call(POINTER, "aligned_alloc", CACHE_LINE, size))
            self.size.set(select(block == Literal(POINTER, 0), 0, size))
        return self.size.get() >= size

    def release(self) -> None:
        self._k.do("free", self.address.get())
        self.address.set(Literal(POINTER, 0))
        self.size.set(0)


def _state(k: Builder, mailbox: _Mailbox) -> Value:
    return k.call(I64, Primitive.ATOMIC_LOAD, mailbox.address)


def _swap(k: Builder, mailbox: _Mailbox, expected: Operand, new: Operand) -> Value:
    return k.call(BOOL, Primitive.COMPARE_SWAP, mailbox.address, expected, new)
