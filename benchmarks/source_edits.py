"""Makes mutants of a Python file: each has one small edit, of a kind that a fork might make."""

import ast
import copy
from typing import NamedTuple

OTHER_OPERATOR = {
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.FloorDiv: ast.Mult,
    ast.Mod: ast.FloorDiv,
    ast.And: ast.Or,
    ast.Or: ast.And,
}


class Mutant(NamedTuple):
    file: str
    node: ast.AST
    operator: str
    replacement: str
    lines: range
    """A case that runs none of these lines cannot show the edit."""

    @property
    def id(self):
        name = self.file.rpartition("/")[2]
        return f"{name}:{self.node.lineno}:{self.node.col_offset}:{self.operator}"

    def applied_to(self, source):
        lines, node = source.encode().splitlines(keepends=True), self.node
        before = lines[node.lineno - 1][: node.col_offset]
        after = lines[node.end_lineno - 1][node.end_col_offset :]
        text = self.replacement if isinstance(node, ast.stmt) else f"({self.replacement})"
        lines[node.lineno - 1 : node.end_lineno] = [before + text.encode() + after]
        return b"".join(lines).decode()

    def __str__(self):
        was = ast.unparse(self.node)
        return f"no {was}" if self.operator == "delete" else f"{was} -> {self.replacement}"


def mutants_of(file, source):
    """Only functions are edited: their bodies and their defaults."""
    found = {}
    for function in ast.walk(ast.parse(source)):
        if not isinstance(function, ast.FunctionDef):
            continue
        defaults = filter(None, [*function.args.defaults, *function.args.kw_defaults])
        parts = [(default, function) for default in defaults]
        parts += ((statement, statement) for statement in function.body)
        for part, statement in parts:
            for node, around in nodes_in(part, statement):
                lines = range(around.lineno, around.end_lineno + 1)
                for mutant in (Mutant(file, *edit, lines) for edit in edits_of(node)):
                    found[mutant.id] = mutant
    return sorted(found.values(), key=lambda mutant: (mutant.node.lineno, mutant.id))


def nodes_in(node, statement):
    """Each node with its innermost statement. Annotations and f-strings are left out."""
    statement = node if isinstance(node, ast.stmt) else statement
    yield node, statement
    for child in ast.iter_child_nodes(node):
        is_a_type = child in (getattr(node, "annotation", None), getattr(node, "returns", None))
        if not (is_a_type or isinstance(child, ast.JoinedStr)):
            yield from nodes_in(child, statement)


def edits_of(node):
    """Yields the node to replace, the operator's name, and the new source."""
    match node:
        case ast.If() | ast.IfExp() | ast.While():
            yield node.test, "negate", f"not ({ast.unparse(node.test)})"
        case ast.Expr(ast.Call()) | ast.Raise() | ast.AugAssign() | ast.Break() | ast.Continue():
            yield node, "delete", "pass"
        case ast.Assign([ast.Attribute() | ast.Subscript()]):  # A lost local is only a NameError.
            yield node, "delete", "pass"
        case ast.Constant(bool(value)):
            yield node, "flip", repr(not value)
        case ast.Constant(int(value)):
            yield node, "add-one", repr(value + 1)
        case ast.Compare(ops=[operator]) if type(operator) in OTHER_OPERATOR:
            yield node, "boundary", source_with(node, ops=[OTHER_OPERATOR[type(operator)]()])
        case ast.BinOp(op=operator) | ast.BoolOp(op=operator) if type(operator) in OTHER_OPERATOR:
            yield node, "operator", source_with(node, op=OTHER_OPERATOR[type(operator)]())
        case ast.Call(keywords=keywords):
            for dropped in keywords:
                others = [keyword for keyword in keywords if keyword is not dropped]
                yield node, f"no-{dropped.arg or 'keywords'}", source_with(node, keywords=others)


def source_with(node, **fields):
    changed = copy.copy(node)
    vars(changed).update(fields)
    return ast.unparse(changed)
