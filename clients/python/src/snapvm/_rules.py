"""Single network rules as people write them, in the forms that snapctl takes."""

import dataclasses
import re

from . import v1
from ._errors import SnapvmError, invalid
from ._generated.constants import PRESETS

_METHODS = {"read": "READ", "write": "WRITE", "inspect": "ANY"}
_GIT_SERVICES = {"fetch": "git-upload-pack", "push": "git-receive-pack"}
# "read:443" is a host and its port.
_SHORT_FORM = re.compile(rf"({'|'.join(_METHODS | _GIT_SERVICES)}):(?![0-9, -]*$)(.*)", re.I | re.S)
_WITH_METHODS = re.compile(r"([^.:*/[@]*)[ \t]((?!:)[^ \t].*)", re.S)


def bad_policy(message: str) -> SnapvmError:
    return invalid(message, "POLICY_INVALID")


def parse_rules(action: v1.Action, text: str) -> list[v1.NetworkRule]:
    """The daemon checks their hosts, methods and paths."""
    if text.startswith("@"):
        return _preset(action, text)
    if found := _SHORT_FORM.fullmatch(text):
        return _expand(found[1].lower(), _place(action, found[2]))
    if found := _WITH_METHODS.fullmatch(text):
        return [dataclasses.replace(_place(action, found[2]), methods=found[1].split(","))]
    if "://" in text:
        raise bad_policy(
            f"{text!r} is a URL; give only its host, as in example.com:443, or put a method or a "
            "short form before it, such as read: or fetch:"
        )
    return [_host(action, text)]


def parse_turn_rule(text: str) -> v1.NetworkRule:
    """The daemon checks that it has one method."""
    line = " ".join(text.split())
    on_requests = _SHORT_FORM.fullmatch(line) or _WITH_METHODS.fullmatch(line)
    if not on_requests or len(rules := parse_rules(v1.Action.UNSPECIFIED, line)) != 1:
        raise bad_policy(
            f"{text!r} does not name a turn's request; write one method, a host and a path, as in "
            "'POST api.anthropic.com/v1/messages'"
        )
    return rules[0]


def parse_ports(text: str) -> list[v1.PortRange]:
    ranges = []
    for part in map(str.strip, text.split(",")):
        found = re.fullmatch(r"([0-9]{1,5})(?:\s*-\s*([0-9]{1,5}))?", part)
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (1, 65535)
        if not (found or part == "*") or not 1 <= first <= last <= 65535:
            raise bad_policy(
                f"{part!r} is not a port; write a number from 1 to 65535, a range such as "
                "8000-8999, or *"
            )
        ranges.append(v1.PortRange(first=first, last=last))
    return ranges


def _preset(action: v1.Action, name: str) -> list[v1.NetworkRule]:
    if (hosts := PRESETS.get(name[1:].lower())) is None:
        raise bad_policy(f"there is no preset {name!r}; there are {', '.join(PRESETS)}")
    # The ports are those that the tools need. A denial of the host is for all.
    if action == v1.Action.DENY:
        hosts = [host.partition(":")[0] for host in hosts]
    return [dataclasses.replace(_host(action, host), note=name.lower()) for host in hosts]


def _host(action: v1.Action, text: str) -> v1.NetworkRule:
    found = re.fullmatch(r"\[([^]]*)\](?::(.*))?", text) or re.fullmatch(r"([^:]*):([^:]*)", text)
    host, ports = (found[1], found[2]) if found else (text, None)
    return v1.NetworkRule(
        action=action, host=host, ports=[] if ports is None else parse_ports(ports)
    )


def _place(action: v1.Action, text: str) -> v1.NetworkRule:
    """Of [SCHEME://]HOST[:PORTS][/PATH]."""
    found = re.fullmatch(r"(?:(https?)://)?([^/]*)(.*)", text.strip(), re.I | re.S)
    if found is None or "@" in found[2]:
        raise bad_policy("a rule on requests takes no preset and no user; give a host's name")
    rule = _host(action, found[2])
    usual = {"http": "80", "https": "443"}.get((found[1] or "").lower())
    return dataclasses.replace(
        rule, ports=rule.ports or (parse_ports(usual) if usual else []), path=found[3]
    )


def _expand(form: str, place: v1.NetworkRule) -> list[v1.NetworkRule]:
    path = place.path.removesuffix("/")
    if "?" in path:
        raise bad_policy("a short form takes no query")
    if form in _METHODS:
        below = path if path.endswith(("/*", "/**")) else f"{path}/*"
        return [dataclasses.replace(place, methods=[_METHODS[form]], path=below)]
    if not (path := path.removesuffix(".git")):
        raise bad_policy(f"name a repository, as in {form}:github.com/OWNER/NAME")
    service = _GIT_SERVICES[form]
    return [
        dataclasses.replace(place, methods=[method], path=f"{repository}/{rest}")
        for repository in ([path] if path.endswith("*") else [path, f"{path}.git"])
        for method, rest in (("GET", f"info/refs?service={service}"), ("POST", service))
    ]
