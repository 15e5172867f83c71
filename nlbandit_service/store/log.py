"""The log: the decisions that an agent made, and the samples that its head is a fit to."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from nlbandit.config import Config
from nlbandit.errors import BanditError, warn
from nlbandit.protocols import Phase
from nlbandit_service.store.database import Array, Database, Entry, Lesson
from nlbandit_service.store.ids import Id

SMALL_ID = 1000  # an integer id below this is taken for a mere count, and no secret
NEW_STATE = {
    "decided": 0,  # decisions so far, with the forgotten ones
    "sampled": 0,  # likewise samples
    "last_phase": 0,
    "tuned": 0,  # how many rewards the head's settings rest on
    "tunings": [],
    "removed": [],
    "added": {},  # by arm, how many decisions were made before it came
    "replaced": [],  # the roles of the parts that were assigned later
    "skipped_to": 0,  # where the search for a free id goes on
    "retired": [],  # small forgotten ids, which are not to be handed out
    "retired_lengths": [],  # how many digits the large ones had
    "scale": [0.0, 1.0],  # a bad reward and a good one
}


@dataclass(frozen=True, slots=True)
class Decision:
    """What `act` returns. `docs/service/README.md` explains each field."""

    id: Id
    text: str
    allowed: tuple[str, ...]
    arm: str
    probability: float  # the chance that the policy had of picking `arm`
    time: float | None = field(default=None, compare=False)  # seconds since 1970, UTC
    mean: float | None = None  # the chosen arm's expected reward
    ranking: tuple[str, ...] = ()  # the allowed arms, highest expected reward less cost first
    lead: float | None = None  # of `mean` over the best other arm's, allowed or not
    confidence: float | None = None  # what decisions like this one have earned
    sure: bool | None = None  # None if no precision was asked for
    cost: float = 0.0  # the chosen arm's


AS_STORED = {each.name for each in fields(Decision)} - {"allowed", "ranking"}


class Log:
    """All that an agent is, beyond its code.

    `state` is a copy of the table of that name, for reading. `written` says what may have changed
    since `refit.py` last looked: it holds keys of samples, keys of the state, and names of tables.
    """

    def __init__(self, database: Database | None = None) -> None:
        self.database = database or Database()
        if database is None:
            self.database.create_tables()
        self.written: set[int | str] = set()
        self._written_in_call: set[int | str] = set()
        self.undo: list[Callable[[], object]] = []  # what a rollback runs, last to first
        self._read_state()

    def begin(self) -> None:
        self._written_in_call = set()
        self.undo = [self._roll_back_tables]
        self.database.run("BEGIN")

    def commit(self) -> None:
        if self.database.connection.in_transaction:
            self.database.run("COMMIT")
        self.undo = []
        if self.state.pop("scrub", False):  # the table keeps the flag until the work is done
            self._scrub()

    def roll_back(self) -> None:
        """Undo a call that did not commit. If this is cut short, it can be called again."""
        while self.undo:
            self.undo[-1]()
            self.undo.pop()

    def set(self, **values: Any) -> None:
        """Change the state. None deletes a key."""
        for key, value in values.items():
            self._note(key)
            if value is None:
                self.state.pop(key, None)
                self.database.run("DELETE FROM state WHERE key = ?", key)
            else:
                self.state[key] = value
                self.database.put("state", [key, value])

    def count(self, counter: str) -> int:
        """Add one to a counter in the state, and return it."""
        self.set(**{counter: self.state[counter] + 1})
        return self.state[counter]

    def entries(self, where: str = "1", *parameters: Any) -> list[Entry]:
        return [Entry(*row) for row in self.database.select("entries", where, *parameters)]

    def has(self, id: Id) -> bool:
        return bool(self.database.run("SELECT 1 FROM entries WHERE id = ?", json.dumps(id)))

    def find(self, id: Id) -> Entry:
        for entry in self.entries("id = ?", json.dumps(id)):
            return entry
        raise BanditError(f"Unknown decision id {id!r}.")

    def put_entry(self, entry: Entry, **changes: Any) -> None:
        self.database.put("entries", entry._replace(**changes))

    def lessons(self, where: str = "1", *parameters: Any) -> list[Lesson]:
        return [Lesson(*row) for row in self.database.select("samples", where, *parameters)]

    def first_lesson(self, entry: Entry) -> Lesson:
        """The one that holds the chosen arm's reward."""
        return self.lessons("key = ?", entry.samples[0])[0]

    def add_lesson(self, lesson: Lesson) -> int:
        """Returns its key."""
        key = self.count("sampled")
        self.put_lesson(lesson, key=key)
        return key

    def put_lesson(self, lesson: Lesson, **changes: Any) -> None:
        lesson = lesson._replace(**changes)
        self._note(lesson.key)
        self.database.put("samples", lesson)

    def drop_lessons(self, keys: Collection[int]) -> None:
        if not keys:
            return
        first_keys = "SELECT key FROM samples ORDER BY key LIMIT ?"
        trained_on = {key for (key,) in self.database.run(first_keys, self.state["last_phase"])}
        self.set(last_phase=len(trained_on.difference(keys)))
        for key in keys:
            self._note(key)
            self.database.run("DELETE FROM samples WHERE key = ?", key)

    def withdraw(self, entry: Entry) -> None:
        """Take back a decision's reward and any correction, as if none had come."""
        embedding = self.embedding(entry)
        self.drop_lessons(entry.samples)
        nothing = dict.fromkeys(["reward", "right_arm", "assumed", "delay"])
        self.put_entry(entry, samples=(), embedding=embedding, **nothing)

    def embedding(self, entry: Entry) -> Array | None:
        return self.first_lesson(entry).embedding if entry.samples else entry.embedding

    def every_arm(self) -> list[str]:
        """With the removed ones, for which feedback may still come."""
        return [*self.state["arms"], *self.state["removed"]]

    def is_own(self, role: str) -> bool:
        """Whether this part is the user's own code, which cannot be stored."""
        record = self.state["parts"].get(role)
        return record is not None and "config" not in record

    def keys_of(self, role: str) -> dict[str, Any]:
        """The keys of a built-in part that has a config of its own."""
        return self.state["parts"].get(role, {}).get("config", {})

    def config_of(self, role: str, config: Config) -> Config:
        """The config with those keys. It is unchecked, since they need not suit its others."""
        keys = self.keys_of(role)
        tuples = {key: tuple(value) for key, value in keys.items() if isinstance(value, list)}
        return config.model_copy(update=keys | tuples)

    def offer(self, key: int) -> list[str]:
        """A list of allowed arms. It names an arm twice if two have since been merged."""
        ((_, arms),) = self.database.select("offers", "key = ?", key)
        return arms

    def offer_key(self, arms: Sequence[str]) -> int:
        """Decisions with the same allowed arms share one row of `offers`."""
        for (key,) in self.database.run("SELECT key FROM offers WHERE arms = ?", json.dumps(arms)):
            return key
        ((key,),) = self.database.run("SELECT count(*) + 1 FROM offers")
        self.database.put("offers", [key, arms])
        return key

    def arrays(self, prefix: str) -> dict[str, Array]:
        rows = self.database.select("arrays", "key GLOB ?", f"{prefix}*")
        return {key.removeprefix(prefix): array for key, array in rows}

    def set_arrays(self, prefix: str, arrays: dict[str, Array]) -> None:
        self._note("arrays")
        self.database.run("DELETE FROM arrays WHERE key GLOB ?", f"{prefix}*")
        for key, array in arrays.items():
            self.database.put("arrays", [prefix + key, array])

    def phases(self) -> list[Phase]:
        return [Phase(**phase) for _, phase in self.database.select("phases")]

    def put_phase(self, number: int, phase: Phase) -> None:
        self._note("phases")
        self.database.put("phases", [number, asdict(phase)])

    def fresh_ids(self, count: int) -> list[Id]:
        """Numbers that no decision has, or had before it was forgotten."""
        ids: list[Id] = []
        number = max(self.state["decided"], self.state["skipped_to"])
        while len(ids) < count:
            number += 1
            if len(str(number)) in self.state["retired_lengths"]:
                number = 10 ** len(str(number)) - 1
            elif number not in self.state["retired"] and not self.has(number):
                ids.append(number)
        if number > self.state["decided"] + count:  # so that the next search starts here
            self.set(skipped_to=number)
        return ids

    def retire(self, ids: Iterable[Id]) -> None:
        """Never hand out these ids, or a late reward for one would find another text there.

        A large id may be a secret, such as a phone number. So only its length is kept, and no
        number of that length is handed out.
        """
        counted_to = max(self.state["decided"], self.state["skipped_to"])
        numbers = [id for id in [*self.state["retired"], *ids] if isinstance(id, int)]
        ahead = [number for number in numbers if number > counted_to]
        lengths = {len(str(number)) for number in ahead if number >= SMALL_ID}
        self.set(retired=[number for number in ahead if number < SMALL_ID])
        self.set(retired_lengths=sorted(lengths.union(self.state["retired_lengths"])))

    def decision(self, entry: Entry) -> Decision:
        """The decision as it was made, without what came of it."""
        offer = self.offer(entry.offer)
        return Decision(
            allowed=tuple(dict.fromkeys(offer)),
            ranking=tuple(dict.fromkeys(offer[place] for place in entry.ranking)),
            **{name: getattr(entry, name) for name in AS_STORED},
        )

    def __reduce__(self) -> tuple[type, tuple[Database]]:
        return Log, (self.database,)

    def _read_state(self) -> None:
        self.state: dict[str, Any] = NEW_STATE | dict(self.database.select("state"))

    def _note(self, what: Any) -> None:
        self.written.add(what)
        self._written_in_call.add(what)

    def _roll_back_tables(self) -> None:
        if self.database.connection.in_transaction:
            self.database.run("ROLLBACK")
        self.written |= self._written_in_call  # undoing is a change too
        self._read_state()

    def _scrub(self) -> None:
        """Leave no trace of deleted rows in the file's unused space.

        The deletions are stored by now, so a failure here cannot be an error of the call.
        """
        try:
            self.database.run("VACUUM")
            self.set(scrub=None)
        except BanditError as error:
            warn(
                f"The agent has forgotten, but traces may remain in its files. {error} "
                "The next `forget` or `open` tries again to erase them."
            )
