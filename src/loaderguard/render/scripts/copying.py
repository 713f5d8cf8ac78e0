"""Takes from the user's file what a script needs to stand alone."""

import ast
import re
import tokenize
from pathlib import Path

_MOST_LINES = 150
_LARGEST_BYTES = 1 << 20
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def copy_of(file: Path, attribute: str) -> str | None:
    """The file without the definitions that `attribute` does not use.

    It is None if that is still long, or if it depends on its name or on the files beside it.
    """
    try:
        if file.stat().st_size > _LARGEST_BYTES:
            return None
        with tokenize.open(file) as opened:
            lines = opened.read().split("\n")
        tree = ast.parse("\n".join(lines))
    except (OSError, SyntaxError, ValueError):  # The target's Python may be newer than ours.
        return None
    kept = _used_by(attribute.partition(".")[0], tree)
    if any(
        _needs_its_folder(node, file.parent) for statement in kept for node in ast.walk(statement)
    ):
        return None
    for before, node in reversed(list(zip([None, *tree.body], tree.body, strict=False))):
        if node not in kept:  # The comments above it go with it.
            del lines[before.end_lineno if before else 0 : node.end_lineno]
    text = "\n".join(lines).strip("\n")
    return text if text.count("\n") < _MOST_LINES else None


def names_bound_by(source: str) -> set[str]:
    """The names that a script cannot reuse. A plain `import` means the same to both."""
    return {name for node in ast.parse(source).body for name in _bound_by(node)}


def _bound_by(node: ast.AST) -> set[str]:
    if isinstance(node, _Definition):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        names = (
            alias.asname or (alias.name if isinstance(node, ast.ImportFrom) else "")
            for alias in node.names
        )
        return set(filter(None, names))
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Store) else set()
    return {name for child in ast.iter_child_nodes(node) for name in _bound_by(child)}


def _used_by(name: str, tree: ast.Module) -> list[ast.stmt]:
    """Any statement may have an effect, but for a definition with no decorator."""
    definitions = [node for node in tree.body if isinstance(node, _Definition)]
    optional = [node for node in definitions if not node.decorator_list]
    kept = [node for node in tree.body if node not in optional and not _is_for_the_file(node)]
    while True:
        words = {name, *re.findall(r"\w+", "\n".join(map(ast.unparse, kept)))}
        more = [node for node in optional if node.name in words and node not in kept]
        if not more:
            return kept
        kept += more


def _is_for_the_file(node: ast.stmt) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or (isinstance(node, ast.If) and "'__main__'" in ast.unparse(node.test))


def _needs_its_folder(node: ast.AST, folder: Path) -> bool:
    modules = []
    if isinstance(node, ast.Import):
        modules = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        modules = ["" if node.level else node.module or ""]
    tops = (folder / module.partition(".")[0] for module in modules)
    is_beside = "" in modules or any(
        path.is_dir() or path.with_suffix(".py").exists() for path in tops
    )
    return is_beside or (isinstance(node, ast.Name) and node.id == "__file__")
