"""The public names, signatures and flags as plain data, and what would break a caller of them."""

import inspect
import re

import click

import recopt
from recopt.audits.record import SavedAudit
from recopt.cli import main

# A method that takes one of these is how recopt's own parts speak to each other.
_INTERNAL = re.compile(r"\b(Compiled|Task|Hunt|Space|Program|Findings|Schema|Coordinates)\b")
_POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def parameters(function):
    return [
        [each.name, each.kind.name, None if each.default is each.empty else _text(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def _text(value):
    return re.sub(r" at 0x\w+", "", repr(value))


def _is_ours(thing):
    return getattr(thing, "__module__", "").startswith("recopt")


def _members(cls):
    own = [base for base in cls.__mro__ if _is_ours(base)]
    names = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
    for name in sorted(name for name in names | {"__init__"} if name[0] != "_" or "init" in name):
        member = getattr(cls, name, None)
        if not (inspect.isroutine(member) and _is_ours(member)):
            if name[0] != "_" and not name.endswith("_request"):  # those are scikit-learn's
                yield name, None
        elif name[0] != "_" or name == "__init__":
            takes = " ".join(map(str, inspect.signature(member).parameters.values()))
            if not _INTERNAL.search(takes):
                yield name, parameters(member)


def names():
    """Each public name's parameters, or None where it is not called."""
    things = {"SavedAudit": SavedAudit}
    for module in (recopt, recopt.backends, recopt.datasets, recopt.readers):
        things |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    found = {}
    for name, thing in things.items():
        found[name] = parameters(thing) if inspect.isfunction(thing) else None
        if inspect.isclass(thing):
            found |= {f"{name}.{member}": takes for member, takes in _members(thing)}
    return found


def breaks(before, now):
    """How a call that fitted the parameters `before` could fail, or mean something else, `now`."""
    if before is None:
        return []
    if now is None:
        return ["it cannot be called"]
    places = {name: at for at, (name, _, _) in enumerate(now)}
    found = []
    for at, (name, kind, default) in enumerate(before):
        if kind.startswith("VAR"):
            kept = kind in [each[1] for each in now]
            if not kept or (kind == "VAR_POSITIONAL" and now[at][1] != kind):
                found.append(f"*{name} is gone or has moved")
        elif name not in places:
            found.append(f"{name} is gone")
        else:
            _, new_kind, new_default = now[places[name]]
            if new_kind not in (kind, "POSITIONAL_OR_KEYWORD"):
                found.append(f"{name} is now {new_kind}")
            elif kind in _POSITIONAL and places[name] != at:
                found.append(f"{name} has moved")
            if default not in (None, new_default):
                found.append(f"the default of {name} is now {new_default}")
    known = {name for name, _, _ in before}
    return found + [
        f"{name} is new and required"
        for name, kind, default in now
        if name not in known and default is None and not kind.startswith("VAR")
    ]


def flags():
    """Each spelling of each command's options, and its arguments by place."""
    found = {}
    for command in (main, *main.commands.values()):
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        for each in command.params:
            spellings = each.opts + each.secondary_opts
            for spelling in [f"#{arguments.index(each)}"] if each in arguments else spellings:
                found[f"{command.name} {spelling}"] = {
                    "required": each.required,
                    "repeats": each.multiple,
                    "flag": getattr(each, "is_flag", False),
                    "type": each.type.name,
                    "choices": list(getattr(each.type, "choices", ())),
                    "default": (each.default or None) if _is_plain(each.default) else None,
                }
        found[command.name] = None
    return found


def _is_plain(value):
    return isinstance(value, str | int | float)
