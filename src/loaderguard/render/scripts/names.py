"""Gives a script the imports and helpers that its fragments use.

Python's own symbol table says what a fragment needs, so no list of its imports can fall behind it.
"""

import ast
import symtable
import sys
from collections.abc import Iterator, Mapping, Sequence

from .copying import names_bound_by

Fragment = Sequence[str]


def needed_by(*fragments: Fragment) -> set[str]:
    """The global names that any of these fragments uses, and does not itself define."""
    needed = set()
    for fragment in fragments:
        module = symtable.symtable("\n".join(fragment), "<script>", "exec")
        defined = {symbol.get_name() for symbol in module.get_symbols() if symbol.is_local()}
        needed |= set(_globals_in(module)) - defined
    return needed


def _globals_in(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global())
    for inner in scope.get_children():
        yield from _globals_in(inner)


def modules_for(*fragments: Fragment) -> list[str]:
    return sorted(needed_by(*fragments) & sys.stdlib_module_names)


def by_name(source: str) -> dict[str, Fragment]:
    """The definitions in the source, which blank lines separate, by the name that each defines."""
    return {
        name: text.splitlines() for text in source.split("\n\n") for name in names_bound_by(text)
    }


def provided(table: Mapping[str, Fragment], *fragments: Fragment) -> list[Fragment]:
    """The table's definitions that the fragments need, and those that these need in turn."""
    names = needed_by(*fragments) & table.keys()
    while more := (needed_by(*(table[name] for name in names)) & table.keys()) - names:
        names |= more
    return [definition for name, definition in table.items() if name in names]


def seconds_asleep(fragment: Fragment) -> float:
    """The sum over the fragment's calls of `time.sleep`. One in a loop counts once."""
    return sum(
        ast.literal_eval(node.args[0])
        for node in ast.walk(ast.parse("\n".join(fragment)))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "time.sleep"
    )
