"""Policies as people write them. The daemon checks and normalises the rules that result."""

import dataclasses
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from . import v1
from ._arguments import strings
from ._errors import InvalidArgumentError
from ._rules import bad_policy, parse_ports, parse_rules, parse_turn_rule
from ._text import StrPath
from ._units import Size, parse_duration, to_size

_MAX_FILE_BYTES = 4 << 20
_ACTIONS = {"allow": v1.Action.ALLOW, "ask": v1.Action.ASK, "deny": v1.Action.DENY}

PolicyLike = v1.Policy | Mapping[str, Any]


def load_policy(path: StrPath) -> v1.Policy:
    """Reads a policy file, in the TOML that snapctl reads."""
    with open(path, "rb") as file:
        data = file.read(_MAX_FILE_BYTES + 1)
    try:
        return _read_document(_parse(data))
    except InvalidArgumentError as error:
        raise bad_policy(f"{os.fspath(path)}: {error}") from None


def to_policy(given: PolicyLike) -> v1.Policy:
    if isinstance(given, v1.Policy):
        return given
    if not isinstance(given, Mapping):
        raise bad_policy(f"a policy is a dict or a v1.Policy, not {given!r:.100}; see load_policy")
    return _read_document(given)


def with_grants(
    given: PolicyLike | None,
    secrets: Sequence[str],
    record_answers: Size | None,
    turns: Sequence[str] = (),
    exclusive_secrets: Sequence[str] = (),
    **hosts: str | Sequence[str],
) -> v1.Policy | None:
    """`hosts` are by the word for their action."""
    rules = _network({word: strings(each) for word, each in hosts.items()}, "network")
    if given is None and not (rules or secrets or record_answers or turns or exclusive_secrets):
        return None
    policy = to_policy({} if given is None else given)
    return dataclasses.replace(
        policy,
        network=[*policy.network, *rules],
        secrets=[*policy.secrets, *strings(secrets), *strings(exclusive_secrets)],
        exclusive_secrets=[*policy.exclusive_secrets, *strings(exclusive_secrets)],
        turns=[*policy.turns, *map(parse_turn_rule, strings(turns))],
        record_answers_bytes=to_size(
            "record_answers",
            policy.record_answers_bytes if record_answers is None else record_answers,
        ),
    )


def _parse(data: bytes) -> dict[str, Any]:
    if len(data) > _MAX_FILE_BYTES:
        raise bad_policy("it is larger than 4 MiB")
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise bad_policy("it is saved as UTF-16; save it as UTF-8")
    # That is what a failed export leaves, and it would drop every rule on commands and writes.
    if not data:
        raise bad_policy("it is empty; for a policy with no rules, write version = 1")
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise bad_policy(f"byte {error.start} is not UTF-8; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise bad_policy(f"this is not TOML: {error}") from None


def _table(value: Any, what: str, *keys: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise bad_policy(f"{what} must be a table")
    for key in value:
        if keys and key not in keys:
            raise bad_policy(f"{key!r} is not a key of {what} ({', '.join(keys)})")
    return value


def _text(table: Mapping[str, Any], key: str, default: str = "") -> str:
    if not isinstance(value := table.get(key, default), str):
        raise bad_policy(f"{key} must be text in quotes, not {value!r}")
    return value


def _texts(table: Mapping[str, Any], key: str) -> list[str]:
    value = table.get(key, [])
    if not isinstance(value, list | tuple) or not all(isinstance(each, str) for each in value):
        raise bad_policy(f"{key} must be a list of names in quotes, in [ ]")
    return list(value)


def _read_document(document: Mapping[str, Any]) -> v1.Policy:
    settings = ("version", "ask_timeout", "record_answers", "secrets", "exclusive_secrets", "turns")
    _table(document, "a policy", *settings, "network", "commands", "writes", "tools")
    if repr(document.get("version", 1)) != "1":
        raise bad_policy("this release reads only version = 1, without quotes")
    timeout = document.get("ask_timeout")
    return v1.Policy(
        ask_timeout=None if timeout is None else parse_duration("ask_timeout", str(timeout)),
        record_answers_bytes=to_size("record_answers", str(document.get("record_answers", 0))),
        secrets=_texts(document, "secrets"),
        exclusive_secrets=_texts(document, "exclusive_secrets"),
        turns=[parse_turn_rule(each) for each in _texts(document, "turns")],
        network=_network(document.get("network", {}), "network"),
        commands=[
            v1.CommandRule(action=action, pattern=_text(rule, "pattern"), note=_text(rule, "note"))
            for action, rule in _rules(document.get("commands", {}), "commands", "pattern")
        ],
        writes=[
            v1.WriteRule(action=action, path=_text(rule, "path"), note=_text(rule, "note"))
            for action, rule in _rules(document.get("writes", {}), "writes", "path")
        ],
        tools=[_tool(*each) for each in _table(document.get("tools", {}), "tools").items()],
    )


def _rules(section: Any, what: str, *keys: str) -> Iterator[tuple[v1.Action, Mapping[str, Any]]]:
    """A rule is a table of `keys` and a note, or the first key's text alone."""
    for word, rules in _table(section, what, *_ACTIONS).items():
        if not isinstance(rules, list | tuple):
            raise bad_policy(f"{what}.{word} must be a list, in [ ]")
        for rule in rules:
            table = {keys[0]: rule} if isinstance(rule, str) else rule
            yield _ACTIONS[word], _table(table, f"a rule in {what}.{word}", *keys, "note")


def _tool(name: str, grant: Any) -> v1.ToolGrant:
    _table(grant, f"tools.{name}", "action", "network", "secrets", "note")
    if (action := _ACTIONS.get(_text(grant, "action", "allow").strip().lower())) is None:
        raise bad_policy(f'tools.{name}.action must be "allow", "ask" or "deny"')
    network = _network(grant.get("network", {}), f"tools.{name}.network")
    return v1.ToolGrant(
        name=name,
        action=action,
        network=network,
        secrets=_texts(grant, "secrets"),
        note=_text(grant, "note"),
    )


def _network(section: Any, what: str) -> list[v1.NetworkRule]:
    rules = []
    for action, table in _rules(section, what, "host", "ports", "methods", "path"):
        host, ports = _text(table, "host").strip(), table.get("ports", [])
        if "ports" in table and not (isinstance(ports, list | tuple) and ports):
            raise bad_policy('ports must be a list, such as [22, "8000-8999"]')
        more_ports = [each for port in ports for each in parse_ports(str(port))]
        methods, path = _texts(table, "methods"), _text(table, "path")
        if "methods" in table and not methods:
            raise bad_policy('methods is empty; write ["ANY"]')
        for rule in parse_rules(action, host):
            if rule.ports and more_ports:
                raise bad_policy(f"{host!r} has its ports already; leave out `ports`")
            if rule.methods and (methods or path):
                raise bad_policy(f"{host!r} has its methods and its path already")
            rules.append(
                dataclasses.replace(
                    rule,
                    ports=rule.ports or more_ports,
                    methods=rule.methods or methods,
                    path=rule.path or path,
                    note=_text(table, "note") or rule.note,
                )
            )
    return rules
