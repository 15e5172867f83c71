"""Calls to an agent take turns, and each happens whole or not at all."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial, wraps
from typing import Any, TypeVar, cast

from nlbandit.errors import AgentFailed, BanditError
from nlbandit_service.agent.refit import Fit
from nlbandit_service.store.log import Log

Method = TypeVar("Method", bound=Callable[..., Any])
CTRL_C_DELAY = 0.05  # seconds


def atomic(method: Method) -> Method:
    """Run a method of the agent as one transaction of its log."""

    @wraps(method)
    def call(agent: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            work = partial(method, agent, *args, **kwargs)
            with _holding_back(signal.SIGTERM), _holding_back(signal.SIGINT):
                return agent._calls.run(work, agent._fit)
        finally:
            _swap_handler(signal.SIGINT, _press_ctrl_c_later, signal.default_int_handler)

    return cast(Method, call)


class Calls:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._process = os.getpid()
        self._in_call = False

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Calls, ()  # a copy of an agent has a lock of its own

    def run(self, work: Callable[[], Any], fit: Fit) -> Any:
        log = fit.log
        if self._process != os.getpid():
            if log.database.path:
                raise AgentFailed("An open agent cannot cross a fork. Open it in the child.")
            Calls.__init__(self)  # a thread that held the lock does not exist in this process
        with self.lock:
            if self._in_call:  # one call within another
                return work()
            try:
                self._in_call = True
                log.roll_back()  # in case a fork or a second Ctrl-C has left a call half undone
                log.begin()
                fit.refit()
                result = work()
                fit.refit()  # now, so that a head that fails undoes the call
                self._in_call = False
                commit(log)
            except BaseException as error:
                self._in_call = False
                if not isinstance(error, BanditError):
                    fit.is_whole = False  # Ctrl-C or a crash may have stopped the head in its work
                with suppress(Exception):  # the first error is the one to report
                    log.roll_back()
                    fit.refit()
                raise
        return result


def commit(log: Log) -> None:
    """From here on Ctrl-C would raise from a call that has happened, so it waits for the return."""
    _swap_handler(signal.SIGINT, signal.default_int_handler, _press_ctrl_c_later)
    log.commit()


@contextmanager
def _holding_back(number: int) -> Iterator[None]:
    """A handler that closes or saves the agent must not meet a call that is half done."""
    handler: Any = signal.getsignal(number)
    received = []

    def note(*arguments: object) -> None:
        received.append(arguments)

    try:
        # Python's own handler only raises, which stops the call and undoes it.
        if callable(handler) and handler not in (signal.default_int_handler, _press_ctrl_c_later):
            _swap_handler(number, handler, note)
        yield
    finally:
        _swap_handler(number, note, handler)
        if received:
            handler(*received[0])


def _swap_handler(number: int, old: Any, new: Any) -> None:
    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread and signal.getsignal(number) is old:
        signal.signal(number, new)


def _press_ctrl_c_later(*_: object) -> None:
    """A real signal to the main thread, since nothing else wakes it from a sleep."""
    press = partial(signal.raise_signal, signal.SIGINT)  # which does that on Windows
    if hasattr(signal, "pthread_kill"):
        press = partial(signal.pthread_kill, threading.get_ident(), signal.SIGINT)
    threading.Timer(CTRL_C_DELAY, press).start()
