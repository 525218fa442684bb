"""The module that componentize-py imports. It imports the policy, and reports its errors.

The interpreter sees the project under names of its own, and at run time sees no files at
all. Its runtime also panics on a value of a wrong type, without saying whose it was.
"""

import ast  # noqa: F401  # `traceback` imports this late, when there are no files.
import dataclasses
import enum
import importlib
import inspect
import json
import linecache
import os
import reprlib
import sys
import traceback
import types
import typing
import unicodedata  # noqa: F401  # The same.
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from componentize_py_types import Err

T = TypeVar("T")
# What is wrong with a value, if anything.
Check = Callable[[Any], str | None]

HERE = os.path.dirname(__file__)
FRAMES_MAX = 30
LINE_CHARACTERS_MAX = 1000
# For these types, checking one value is as good as checking all.
SCALARS = {type(it): it for it in (0, 0.0, False, "", b"", None)}

with open(f"{HERE}/folders.json", encoding="utf-8") as file:
    # The real name of each folder that the interpreter sees. The first is the project.
    FOLDERS: list[tuple[str, str]] = json.load(file)


class NativeCodeError(ModuleNotFoundError):
    """A package that can do without its native code catches this like any other."""


class NativeCodeFinder:
    """Is asked last, so only about the modules that cannot be imported."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> None:
        start = name.rpartition(".")[2] + "."
        for folder in filter(os.path.isdir, path or sys.path):
            for file in os.listdir(folder):
                if file.startswith(start) and file.endswith(".so"):
                    raise NativeCodeError(
                        f"the package `{name.partition('.')[0]}` needs native code "
                        f"({file}), which cannot run in WebAssembly; use a package "
                        "that is written in Python alone",
                        name=name,
                    )


def real_path(path: str) -> str:
    for seen, real in FOLDERS:
        if path.startswith(f"{seen}/"):
            return real + path.removeprefix(seen)
    return path


def chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def tidy(report: traceback.TracebackException | None, hidden: tuple[str, ...]) -> None:
    """Gives the frames their real paths, and drops those whose paths are hidden."""
    while report is not None:
        frames = [it for it in report.stack if not it.filename.startswith(hidden)]
        report.stack[:] = frames[-FRAMES_MAX:]
        for frame in report.stack:
            frame.filename = real_path(frame.filename)
        if getattr(report, "filename", None):
            report.filename = real_path(str(report.filename))
        report = report.__cause__ or report.__context__


def describe(error: BaseException) -> str:
    hidden: tuple[str, ...] = (f"{HERE}/", "<frozen importlib", "/python/importlib/")
    if isinstance(error, ImportError):
        native = [it for it in chain(error) if isinstance(it, NativeCodeError)]
        if native:
            # The package's own advice is about broken installations.
            error = ImportError(native[0].msg).with_traceback(error.__traceback__)
            hidden += ("/2/",)
    report = traceback.TracebackException.from_exception(error)
    tidy(report, hidden)
    text = "".join(report.format())
    for seen, real in FOLDERS:
        # An ImportError names the file of the module.
        text = text.replace(f"({seen}/", f"({real}/")
    # The host knows an exception by this line, which one without frames lacks.
    header = "Traceback (most recent call last):\n"
    lines = (header + text.removeprefix(header)).splitlines()
    return "".join(f"{line[:LINE_CHARACTERS_MAX]}\n" for line in lines)


def report_crash(kind: object, error: BaseException, frames: object) -> None:
    if isinstance(error, ModuleNotFoundError):
        error.add_note("(import it at the top of the file: a plugin has no files)")
    sys.stderr.write(describe(error))


def while_building(action: Callable[[], T]) -> T:
    """`plugin build` shows the file in place of all that componentize-py says."""
    try:
        return action()
    except BaseException as error:
        with open(f"{HERE}/error.txt", "w", encoding="utf-8", errors="replace") as file:
            file.write(describe(error))
        raise


def check_of(hint: Any) -> Check:
    """Accepts all that the runtime does, which is more than the hint says."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is list:
        return list_check(check_of(parts[0]))
    if origin is tuple:
        return tuple_check([check_of(part) for part in parts])
    if types.NoneType in parts:
        others = [part for part in parts if part is not types.NoneType]
        check = check_of(others[0]) if len(others) == 1 else variant_check(others)
        return lambda value: None if value is None else check(value)
    if parts:
        return variant_check(parts)
    if dataclasses.is_dataclass(hint):
        return record_check(hint)
    if hint in (str, bytes):
        return lambda value: None if isinstance(value, hint) else wrong(value, hint)
    if hint is int:
        return attribute_check(hint, "__index__")
    if hint is float:
        return attribute_check(hint, "__float__", "__index__")
    if isinstance(hint, enum.EnumType):
        return attribute_check(hint, "value")
    return lambda value: None


def wrong(value: object, *expected: type) -> str:
    names = " or ".join(kind.__name__ for kind in expected)
    return f" is {reprlib.repr(value)}; expected {names}"


def attribute_check(hint: type, *names: str) -> Check:
    def check(value: object) -> str | None:
        if type(value) is hint or any(hasattr(value, name) for name in names):
            return None
        return wrong(value, hint)

    return check


def list_check(check_item: Check) -> Check:
    right = {kind for kind, value in SCALARS.items() if check_item(value) is None}

    def check(value: object) -> str | None:
        if not isinstance(value, list):
            return wrong(value, list)
        if not right.issuperset(map(type, value)):
            for index, item in enumerate(value):
                if problem := check_item(item):
                    return f"[{index}]{problem}"
        return None

    return check


def tuple_check(checks: list[Check]) -> Check:
    def check(value: object) -> str | None:
        if not isinstance(value, tuple) or len(value) < len(checks):
            return f"{wrong(value, tuple)} of {len(checks)}"
        for index, check_item in enumerate(checks):
            if problem := check_item(value[index]):
                return f"[{index}]{problem}"
        return None

    return check


def record_check(hint: Any) -> Check:
    fields = [(name, check_of(it)) for name, it in typing.get_type_hints(hint).items()]

    def check(value: object) -> str | None:
        for name, check_field in fields:
            if not hasattr(value, name):
                return wrong(value, hint)
            if problem := check_field(getattr(value, name)):
                return f".{name}{problem}"
        return None

    return check


def variant_check(cases: Sequence[type]) -> Check:
    checks = {case: record_check(case) for case in cases}

    def check(value: object) -> str | None:
        check_case = checks.get(type(value))
        return check_case(value) if check_case else wrong(value, *cases)

    return check


def guard_import(function: Callable[..., T]) -> Callable[..., T]:
    hints = typing.get_type_hints(function)
    checks = {name: check_of(hint) for name, hint in hints.items() if name != "return"}
    # Some functions are called for every job, so a call like an earlier one is not checked.
    right: set[tuple[type, ...]] = set()

    def guarded(*values: object, **named: object) -> T:
        kinds = tuple(map(type, values))
        if named or kinds not in right:
            for name, value in (*zip(checks, values, strict=False), *named.items()):
                if name in checks and (problem := checks[name](value)):
                    raise TypeError(f"in {function.__name__}(), {name}{problem}")
            if all(kind in SCALARS for kind in kinds):
                right.add(kinds)
        return function(*values, **named)

    return guarded if checks else function


def guard_export(instance: object, declared: Callable[..., Any]) -> Callable[..., Any]:
    name, check = declared.__name__, check_of(typing.get_type_hints(declared)["return"])

    def guarded(*values: object) -> object:
        method = getattr(instance, name)
        try:
            result = method(*values)
        except Err as error:
            if not isinstance(error.value, str):
                raise TypeError(f"Err's value{wrong(error.value, str)}") from error
            raise
        if problem := check(result):
            raise blamed_on(method, TypeError(f"in {name}(), the result{problem}"))
        return result

    return guarded


def blamed_on(method: object, error: Exception) -> Exception:
    """The method has returned, so no frame tells where it is."""
    if code := getattr(method, "__code__", None):
        error.add_note(f"(see {real_path(code.co_filename)}:{code.co_firstlineno})")
    return error


def guard_class(policy: types.ModuleType, protocol: type) -> Callable[[], object]:
    def instantiate() -> object:
        instance = getattr(policy, protocol.__name__)()
        functions = [it for it in vars(protocol).values() if is_abstract(it)]
        return types.SimpleNamespace(
            **{it.__name__: guard_export(instance, it) for it in functions}
        )

    return lambda: while_building(instantiate)


def is_abstract(value: object) -> bool:
    return inspect.isfunction(value) and hasattr(value, "__isabstractmethod__")


def defined_in(module: types.ModuleType, test: Callable[[Any], bool]) -> list[Any]:
    members = inspect.getmembers(module, test)
    return [it for _, it in members if it.__module__ == module.__name__]


def keep_sources() -> None:
    """An entry with no time of change stays in `linecache` when its file has gone."""
    for module in list(sys.modules.values()):
        path = inspect.getattr_static(module, "__file__", None)
        if isinstance(path, str) and path.startswith(f"{FOLDERS[0][0]}/"):
            linecache.cache[path] = (0, None, linecache.getlines(path), path)


def start() -> None:
    # Bytecode is known by its source's size and time in seconds, so it could be stale.
    sys.dont_write_bytecode = True
    sys.meta_path.append(NativeCodeFinder)
    sys.excepthook = report_crash
    for interface in ("cluster", "notes", "board", "vacancy"):
        module = importlib.import_module(f"wit_world.imports.{interface}")
        for function in defined_in(module, inspect.isfunction):
            setattr(module, function.__name__, guard_import(function))
    policy = importlib.import_module("policy")
    exports = importlib.import_module("wit_world.exports")
    for protocol in defined_in(exports, inspect.isclass):
        globals()[protocol.__name__] = guard_class(policy, protocol)
    sys.meta_path.remove(NativeCodeFinder)
    keep_sources()


while_building(start)
