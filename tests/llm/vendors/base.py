"""A scripted model behind a vendor's rules. Subclasses hold the rules and the wire format."""

import collections.abc
import functools
import hashlib
import json
import types
import typing
from dataclasses import dataclass

import typing_extensions

from tests.llm.wire import KEY, answer, event


@dataclass
class Turn:
    """What the model answers. `stop` is the vendor's own word, for an unusual ending."""

    text: str = ""
    calls: tuple = ()  # of (name, arguments)
    thought: str = "Hm."
    stop: str | None = None


@dataclass
class Served:
    body: dict
    tokens: int
    cached: int
    written: int = 0


class Refused(Exception):
    def __init__(self, message, status=400, code=None):
        self.message, self.status, self.code = message, status, code


def require(condition, message):
    if not condition:
        raise Refused(message)


def tokens(parts):
    return sum(len(json.dumps(part)) // 4 for part in parts)


def prefixes(seed, parts):
    """A digest of each prefix of `parts`, from the empty one to the whole."""
    digests = [seed]
    for part in parts:
        text = digests[-1] + json.dumps(part, sort_keys=True)
        digests.append(hashlib.sha256(text.encode()).hexdigest()[:32])
    return digests


def halves(text):
    return [part for part in (text[: len(text) // 2], text[len(text) // 2 :]) if part]


def named_event(data):
    return f"event: {data['type']}\n{event(data)}"


class Vendor:
    """Give it to `serve`. A step of the script is a Turn, or a function that returns one."""

    def __init__(self, *script):
        self.script = list(script)
        self.served, self.refused = [], []
        self.key, self.out_of_quota = KEY, False
        self.cache = set()

    def __call__(self, request):
        try:
            if request.path != self.PATH:
                raise Refused("Not found", 404)
            if self.key_of(request) != self.key:
                raise self.BAD_KEY
            if request.body["model"] not in self.MODELS:
                raise self.no_model(request.body["model"])
            if self.out_of_quota:
                raise self.NO_QUOTA
            served = self.accept(request)
        except Refused as refusal:
            self.refused.append(refusal.message)
            body = json.dumps(self.error(refusal))
            return answer(body, status=refusal.status, kind="application/json")
        self.served.append(served)
        step = self.script.pop(0) if self.script else Turn("ok")
        return answer(*self.stream(step() if callable(step) else step, served))

    def key_of(self, request):
        return request.headers.get("Authorization", "").removeprefix("Bearer ")

    def call_id(self, number):
        return f"call{len(self.served):03}{number:02}"


def validate(value, kind):
    """Refuses what an SDK's request type does not allow, unknown fields included.

    Pydantic would pass over those, and over whatever is declared as `Iterable`.
    """
    problem = _problem(value, kind, "body")
    require(problem is None, problem)


@functools.cache
def _fields(kind):
    return typing_extensions.get_type_hints(kind, include_extras=True)


def _problem(value, kind, path):
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return _problem(value, inner[0], path)
    if origin in (typing.Union, types.UnionType):
        problems = []
        for option in inner:
            if (problem := _problem(value, option, path)) is None:
                return None
            problems.append(problem)
        return max(problems, key=lambda problem: problem.count("."))
    if origin is typing.Literal:
        return None if value in inner else f"{path}: not one of the allowed values"
    if typing_extensions.is_typeddict(kind) and isinstance(value, dict):
        fields = _fields(kind)
        required = {n for n, field in fields.items() if typing.get_origin(field) is typing.Required}
        if wrong := (value.keys() - fields.keys()) | (required - value.keys()):
            return f"{path}: unknown or missing {sorted(wrong)}"
        found = (_problem(value[name], fields[name], f"{path}.{name}") for name in value)
        return next(filter(None, found), None)
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        if isinstance(value, list):
            found = (_problem(item, inner[0], f"{path}.{n}") for n, item in enumerate(value))
            return next(filter(None, found), None)
    elif not typing_extensions.is_typeddict(kind) and isinstance(value, origin or kind):
        return None
    return f"{path}: wrong type"
