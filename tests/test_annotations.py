"""Python 3.12, which the GPU image has, evaluates annotations on import; 3.14 defers them.

ruff and mypy check the syntax, forward references and the standard library against 3.12.
"""

import ast
import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
GPU_BENCHMARK = ROOT / "benchmarks/gpu.py"


def iterate_eager_annotations(scope):
    """Yield the annotations that importing a module evaluates on Python 3.12."""
    for node in scope.body:
        if getattr(node, "type_params", None):
            continue  # its type parameters are not in the module's namespace
        match node:
            case ast.ClassDef():
                yield from iterate_eager_annotations(node)
            case ast.AnnAssign():
                yield node.annotation
            case ast.FunctionDef():
                parameters = [child for child in ast.walk(node.args) if isinstance(child, ast.arg)]
                yield from filter(None, [node.returns, *(arg.annotation for arg in parameters)])


def evaluate_annotations(source, filename, namespace):
    for annotation in iterate_eager_annotations(ast.parse(source, feature_version=(3, 12))):
        eval(compile(ast.Expression(annotation), filename, "eval"), namespace)


def test_every_annotation_can_be_evaluated_on_import():
    for path in [*(ROOT / "aeke").rglob("*.py"), GPU_BENCHMARK]:
        if path.stem != "__main__":
            parts = path.relative_to(ROOT).with_suffix("").parts
            module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
            evaluate_annotations(path.read_text(encoding="utf-8"), path, vars(module))


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("def load(graph: 'Graph' | None): ...", TypeError),
        ("class Model:\n    table: Undefined", NameError),
        ("try: ...\nexcept KeyError, OSError: ...", SyntaxError),
    ],
)
def test_code_that_only_newer_pythons_load_is_detected(source, error):
    with pytest.raises(error):
        evaluate_annotations(source, "example.py", {})
