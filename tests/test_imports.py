"""Import cycles that import-linter's layers cannot see: those within a layer, or only for types."""

from graphlib import TopologicalSorter

import pytest

grimp = pytest.importorskip("grimp")  # comes with import-linter


def test_no_module_is_in_a_cycle():
    graph = grimp.build_graph("recopt", exclude_type_checking_imports=False, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "recopt.problem.compiled" in imports["recopt.problem.evaluation"]
    TopologicalSorter(imports).prepare()  # raises an error that lists the cycle
