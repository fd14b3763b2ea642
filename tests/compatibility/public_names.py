"""Lists the public names of the Tessera that is on the path, one a line, and finds them again.

A release stores the list beside its other files:

    python tests/compatibility/public_names.py > tests/compatibility/VERSION/public_names.txt

A line is a dotted path, then a callable's parameters. In a path, `f()` is the class that `f`
returns. A line that starts with "$" is a command, and perhaps one of its flags.
"""

import ast
import importlib
import inspect
import pkgutil
import textwrap
import typing

import typer

import tessera
import tessera.cli

Parameter = inspect.Parameter
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
STARRED = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
# Of the special methods, those that a caller's syntax relies on.
PROTOCOLS = ("__call__", "__enter__", "__getitem__", "__iter__", "__len__", "__add__", "__mul__")


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).partition(".")[0] == "tessera"


def modules(package=tessera):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", ())):
        if not found.name.startswith("_"):
            yield from modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def exported(module):
    """What `__all__` lists, or where that is empty, what the module itself defines."""
    if module.__name__.startswith("tessera.cli."):  # their interface is the command line
        return []
    if listed := getattr(module, "__all__", None):
        return sorted(listed)
    names = set()
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Assign):
            names.update(target.id for target in node.targets if isinstance(target, ast.Name))
    return sorted(name for name in names if not name.startswith("_"))


def members(cls):
    """Methods, properties, fields, and what its methods assign to `self`."""
    names = set()
    for base in filter(is_ours, cls.__mro__):
        names.update(vars(base), inspect.get_annotations(base))
        try:
            tree = ast.parse(textwrap.dedent(inspect.getsource(base)))
        except (OSError, TypeError):  # a class of an extension has no source
            continue
        for node in ast.walk(tree):
            is_assigned = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if is_assigned and ast.unparse(node.value) == "self":
                names.add(node.attr)
    return sorted(name for name in names if not name.startswith("_") or name in PROTOCOLS)


def returned(function):
    """The class of Tessera's that `function` is declared to return, or None."""
    function = getattr(function, "fget", function)
    try:
        result = typing.get_type_hints(function).get("return")
    except (NameError, TypeError):  # a name for the type checker alone, or no function
        return None
    return result if inspect.isclass(result) and is_ours(result) else None


def parameters(thing):
    """As source text, without annotations. A default that is no plain literal is `...`."""
    if not (inspect.isroutine(thing) or inspect.isclass(thing)) or not is_ours(thing):
        return ""
    try:
        given = inspect.signature(thing).parameters.values()
    except ValueError:
        return ""
    bare = []
    for each in given:
        if each.name.startswith("_"):
            continue
        is_plain = each.default is each.empty or type(each.default) in (type(None), bool, int, str)
        default = each.default if is_plain else ...
        bare.append(Parameter(each.name, each.kind, default=default))
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=...")


def lines_of(path, thing, listed):
    """`listed` holds the classes whose members have lines already, or will have."""
    yield f"{path} {parameters(thing)}".rstrip()
    if (result := returned(thing)) and result not in listed:
        listed.add(result)
        yield from lines_of_members(f"{path}()", result, listed)


def lines_of_members(path, cls, listed):
    for name in members(cls):
        yield from lines_of(f"{path}.{name}", getattr(cls, name, None), listed)


def commands(command=None, words="tessera"):
    command = command or typer.main.get_command(tessera.cli._app)
    yield f"$ {words}"
    for parameter in command.params:
        flags = (*parameter.opts, *parameter.secondary_opts)
        yield from (f"$ {words} {flag}" for flag in flags if flag.startswith("-"))
    if hasattr(command, "list_commands"):
        for name in command.list_commands(None):
            yield from commands(command.get_command(None, name), f"{words} {name}")


def lines():
    things = {module.__name__: module for module in modules()}
    for module in list(things.values()):
        things |= {f"{module.__name__}.{name}": getattr(module, name) for name in exported(module)}
    listed = set(filter(inspect.isclass, things.values()))
    for path, thing in sorted(things.items()):
        yield from lines_of(path, thing, listed)
        if inspect.isclass(thing):
            yield from lines_of_members(path, thing, listed)
    yield from commands()


def find(path):
    """What `path` names, or None for an attribute of instances. Raises LookupError."""
    thing = tessera
    for part in path.split(".")[1:]:
        name = part.removesuffix("()")
        if inspect.isclass(thing):
            if not hasattr(thing, name) and name not in members(thing):
                raise LookupError(f"{thing.__name__} has no {name}")
            thing = getattr(thing, name, None)
        elif hasattr(thing, name):
            thing = getattr(thing, name)
        else:
            try:
                thing = importlib.import_module(f"{thing.__name__}.{name}")
            except ModuleNotFoundError:
                raise LookupError(f"{thing.__name__} has no {name}") from None
        if part != name and (thing := returned(thing)) is None:
            raise LookupError(f"{name} does not say that it returns a class")
    return thing


def broken_calls(old, new):
    """How a call that the parameters `old` took could fail with `new`, or mean something else."""
    before, after = (
        inspect.signature(eval(f"lambda {it[1:-1]}: 0")).parameters for it in (old, new)
    )
    places = [each for each in after.values() if each.kind in POSITIONAL]
    kept = set()
    for place, was in enumerate(before.values()):
        if was.kind in STARRED:
            now = next((each for each in after.values() if each.kind == was.kind), None)
        elif was.kind == was.POSITIONAL_ONLY:
            now = places[place] if place < len(places) else None
        else:
            now = after.get(was.name)
        if now is None:
            yield f"{was.name} is gone"
            continue
        kept.add(now.name)
        if was.kind in POSITIONAL and places[place : place + 1] != [now]:
            yield f"{was.name} has moved"
        if was.kind != was.POSITIONAL_ONLY and now.kind == now.POSITIONAL_ONLY:
            yield f"{was.name} is no keyword"
        if was.default is not was.empty and now.default != was.default:
            yield f"{was.name} has another default"
    for now in after.values():
        if now.name not in kept and now.default is now.empty and now.kind not in STARRED:
            yield f"{now.name} is new, and required"


def losses(stored):
    """What the present Tessera lacks of the `stored` lines."""
    present_commands = set(commands())
    for line in stored:
        if line.startswith("$"):
            if line not in present_commands:
                yield f"{line}: it is gone"
            continue
        path, _, old = line.partition(" ")
        try:
            new = parameters(find(path))
        except LookupError as error:
            yield f"{path}: {error}"
            continue
        if old and not new:
            yield f"{path}: it cannot be called"
        elif old:
            yield from (f"{path}: {problem}" for problem in broken_calls(old, new))


if __name__ == "__main__":
    print(*lines(), sep="\n")
